"""DQN with and without replay and a target network: prints the tables in docs/comparing.md."""

import qwell

SEEDS, STEPS = 10, 100_000

if __name__ == "__main__":
    for env in ("CartPole-v1", "Acrobot-v1"):
        study = qwell.ablate(env, SEEDS, algo="dqn", steps=STEPS)
        header, *rows = study.table()
        print(f"\n**{env}**\n")
        for cells in (header, ["---"] * len(header), *rows):
            print("|", " | ".join(cells), "|")
        print("", *study.conclusions, sep="\n", flush=True)
