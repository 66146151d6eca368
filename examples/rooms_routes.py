"""DQN finds the shortest way out of every room, with and without the mask of doors."""

import gymnasium

import qwell


def route(agent, env, room):
    room, info = env.reset(options={"state": room})
    rooms, over = [room], False
    while not over:
        room, _, terminated, truncated, info = env.step(agent.act(room, info.get("action_mask")))
        rooms.append(room)
        over = terminated or truncated
    return rooms


def main():
    routes = {}
    for mask in (True, False):
        agent = qwell.train("qwell/Rooms-v0", algo="dqn", gamma=0.9, env_args={"mask": mask})
        env = gymnasium.make("qwell/Rooms-v0", mask=mask)
        routes[mask] = [route(agent, env, room) for room in range(5)]
        print("With the mask:" if mask else "Without it:")
        for rooms in routes[mask]:
            print("  " + " -> ".join(map(str, rooms)))
    return routes


if __name__ == "__main__":
    main()
