"""Nodes left by the default passes, beside the fewest that any peer leaves of each model.

SHAPESTEP_CORPUS=... python tests/benchmarks/node_counts.py
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from support.corpus import listed_models


def main():
    rows = {}
    for listed in listed_models():
        if peer := listed.fields.get("peer_nodes"):
            summary = listed.load().optimize().to_dict()
            rows[listed.name] = summary["nodes_before"], summary["nodes_after"], peer
    if not rows:
        sys.exit("Set SHAPESTEP_CORPUS to the folder of test models.")
    rows[f"All {len(rows)}"] = [*map(sum, zip(*rows.values()))]
    print("| Model | Before | Ours | Best peer |\n|---|--:|--:|--:|")
    for name, counts in rows.items():
        print(f"| {name} | {' | '.join(f'{count:,}' for count in counts)} |")


if __name__ == "__main__":
    main()
