"""A learnt policy against a thermostat rule and the exact optimum, on the same weeks."""

import numpy as np

import qwell

HOUSE = "qwell/HeatPump-v0"


def thermostat(observation):
    """More power the further the house is below comfort, whatever the price."""
    indoor = observation[0]
    return int(np.clip(22 - indoor, 0, 4))


def main():
    policies = {
        "thermostat": thermostat,
        "learnt": qwell.train(HOUSE),
        "optimal": qwell.solve(HOUSE),
    }
    costs = {name: -qwell.evaluate(policy, HOUSE).mean for name, policy in policies.items()}
    for name, cost in costs.items():
        print(f"{name:10} {cost:.1f} a week, in power and discomfort")
    return costs


if __name__ == "__main__":
    main()
