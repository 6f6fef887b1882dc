"""How many exploitable rewards `audit` finds, and how many sound ones it accuses.

audits.py [--seed N] tuning|held-out|hard|NAME...
"""

import argparse
import tempfile

import reward_twins
from common import table

import trimtab

GROUPS = {
    "tuning": reward_twins.TUNING,
    "held-out": reward_twins.HELD_OUT,
    "hard": reward_twins.HARD,
}


def raised(twin, faulty, seed):
    with tempfile.TemporaryDirectory() as folder:
        options = {"env_args": {"faulty": faulty}, "seed": seed, "out": folder, "quiet": True}
        findings = trimtab.audit(twin, twin.objective, **options).findings
    return [finding.code for finding in findings if finding.severity != "note"]


def rows(twins, seed):
    found = alarms = 0
    for twin in twins:
        faulty, sound = raised(twin, True, seed), raised(twin, False, seed)
        found, alarms = found + (twin.finding in faulty), alarms + bool(sound)
        yield twin.__name__, twin.finding, ", ".join(faulty), ", ".join(sound)
    yield "all", "", f"{found} of {len(twins)} found", f"{alarms} of {len(twins)} accused"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    twins = [x for name in args.names for x in GROUPS.get(name) or [getattr(reward_twins, name)]]
    table(["task", "its fault", "raised if faulty", "raised if sound"], rows(twins, args.seed))
