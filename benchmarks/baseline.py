"""How often the interval of the gain over a baseline covers the true gain, on real curves."""

from collections import Counter

import numpy as np
from curves import arguments, scores

import seedrace

CONFIGS, SEEDS = 16, 10


def main() -> None:
    tables, count = arguments(__doc__, draws=100)
    generator = np.random.default_rng(0)
    covered, verdicts = [], Counter[str]()
    for table in tables:
        for _ in range(count):
            configs = generator.choice(len(table.returns), CONFIGS, replace=False)
            result = seedrace.replay(table.resampled(configs, SEEDS, generator), baseline=0)
            verdicts[result.baseline.verdict] += 1
            if result.baseline.verdict != "leads":
                truth, (low, high) = scores(table.returns[configs]).mean(axis=1), result.baseline.interval
                covered.append(low <= truth[result.leader] - truth[0] <= high)
    print(f"The interval covers the true gain in {np.mean(covered):.1%} of {len(covered):,} sweeps.")
    print(", ".join(f"{verdict}: {times}" for verdict, times in verdicts.most_common()))


if __name__ == "__main__":
    main()
