"""A callback watches the value of a balanced pole, and stops training once it passes 80."""

import qwell


def watch(progress):
    value = progress.agent().q_values([0, 0, 0, 0]).max()
    print(f"step {progress.step:6}  value {value:5.1f}  loss {progress.metrics.get('loss', 0):.3f}")
    return value > 80


def main():
    return qwell.train("CartPole-v1", steps=200_000, callback=watch)


if __name__ == "__main__":
    main()
