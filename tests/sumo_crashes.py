"""A town of reckless drivers in SUMO, and how a follower's hits compare with SUMO's own collision log."""

import subprocess
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import sumo

import crushform_gpu as cf

PROGRAMS = Path(sumo.SUMO_HOME) / "bin"
TYPES = {  # share, vClass, width [m], mass [kg]
    "car": (0.75, "passenger", 1.8, 1400),
    "van": (0.15, "delivery", 2.1, 2600),
    "bus": (0.1, "bus", 2.5, 12000),
}
_RECKLESS = (
    'jmIgnoreFoeProb="0.3" jmIgnoreFoeSpeed="50" jmIgnoreJunctionFoeProb="0.5" speedDev="0.3" sigma="0.8" tau="{tau}" '
    'decel="4" emergencyDecel="4" apparentDecel="2" lcAssertive="8" lcSpeedGain="5"'
)
_RESTITUTION, _LANE_CHANGE_SPEED = 0.1, 1.0


def network(folder):
    """Four junctions of two-lane roads."""
    options = "--grid --grid.number 2 --grid.length 150 --grid.attach-length 150 -L 2 --no-turnarounds -o"
    subprocess.run([PROGRAMS / "netgenerate", *options.split(), folder / "net.xml"], check=True, capture_output=True)
    return folder / "net.xml"


def command(folder, routes, *options):
    (folder / "routes.xml").write_text(f"<routes>{routes}</routes>")
    files = ["-n", network(folder), "-r", folder / "routes.xml", "--collision-output", folder / "collisions.xml"]
    return [str(word) for word in (PROGRAMS / "sumo", *files, "--no-warnings", "--no-step-log", *options)]


def _town(step_seconds):
    driver = _RECKLESS.format(tau=step_seconds / 2)
    types = "".join(
        f'<vType id="{name}" probability="{share}" vClass="{kind}" width="{width}" mass="{mass}" {driver}/>'
        for name, (share, kind, width, mass) in TYPES.items()
    )
    ends = {"left0": "A0", "left1": "A1", "right0": "B0", "right1": "B1"}
    ends |= {"bottom0": "A0", "bottom1": "B0", "top0": "A1", "top1": "B1"}
    flows = "".join(
        f'<flow id="{a}-{b}" type="all" from="{a}{ends[a]}" to="{ends[b]}{b}" probability="0.015" end="1e5" '
        'departLane="random" departSpeed="max"/>'
        for a in ends
        for b in ends
        if a != b
    )
    return f'<vTypeDistribution id="all">{types}</vTypeDistribution>{flows}'


def _corners(row, party):
    front, back = (np.array(row[party + end].split(","), float) for end in ("Front", "Back"))
    left = (front - back)[::-1] * (-1, 1) / np.linalg.norm(front - back) * TYPES[row[party + "Type"]][2] / 2
    return np.array([front + left, back + left, back - left, front - left])


def _gap(row):
    """[m] between the two boxes of a row of the log; under 0 where they overlap."""
    a, b = _corners(row, "collider"), _corners(row, "victim")
    axes = np.concatenate([np.roll(box, 1, axis=0) - box for box in (a, b)])
    axes /= np.linalg.norm(axes, axis=1, keepdims=True)
    return ((b @ axes.T).min(axis=0) - (a @ axes.T).max(axis=0)).max()


def drive(api, folder, seconds, step_seconds, action, *options, seed=0):
    """Returns SUMO's collisions, with their `gap` and whether each `is_found`; and the hits, with the `most` for each.

    A pair that SUMO logs again and again counts once: when it first touches, if it ever does.
    """
    options = ["--step-length", step_seconds, "--collision.action", action, "--seed", seed, *options]
    api.start(command(folder, _town(step_seconds), "--collision.check-junctions", "--precision", 4, *options))
    motions, masses = [], {}
    with cf.follow_sumo(api, slots=300) as tracker:
        for _ in range(round(seconds / step_seconds)):
            api.simulationStep()
            vehicles = api.vehicle
            motions.append({own: (vehicles.getSpeed(own), vehicles.getAngle(own)) for own in vehicles.getIDList()})
            masses |= {own: vehicles.getMass(own) for own in motions[-1].keys() - masses.keys()}
        api.close()
        hits = tracker.table("hits")
    log = pd.DataFrame([row.attrib for row in ElementTree.parse(folder / "collisions.xml").getroot()])
    log["time"], log["gap"] = log.time.astype(float), [_gap(row) for _, row in log.iterrows()]
    for row in log.itertuples():  # one that is teleported or removed has gone by the end of that step
        for party in ("collider", "victim"):
            x, y = np.subtract(*(np.array(getattr(row, party + end).split(","), float) for end in ("Front", "Back")))
            motion = float(getattr(row, party + "Speed")), np.degrees(np.arctan2(x, y))
            motions[round(row.time / step_seconds)][getattr(row, party)] = motion

    def is_found(row):
        is_then = (hits.time - row.time).abs() <= 1 + step_seconds
        return (is_then & (hits.id == row.collider) & (hits.other == row.victim)).any()

    def most(hit):
        """[m/s] its share by mass of the closing speed and the bounce, in the step of the hit or the one before."""
        step = int(hit.time / step_seconds + 1e-6)
        closing = 0
        for own in motions[max(step - 1, 0) : step + 1]:
            if hit.id in own and hit.other in own:
                a, b = (speed * np.exp(1j * np.radians(angle)) for speed, angle in (own[hit.id], own[hit.other]))
                closing = max(closing, abs(a - b))
        share = masses[hit.other] / (masses[hit.id] + masses[hit.other])
        return (1 + _RESTITUTION) * share * (closing + 2 * _LANE_CHANGE_SPEED)

    log["pair"] = [frozenset(pair) for pair in zip(log.collider, log.victim, strict=True)]
    pairs, log = set(log.pair), log.sort_values("gap", key=lambda gap: gap >= 0, kind="stable").drop_duplicates("pair")
    log["is_found"] = [is_found(row) for row in log.itertuples()]
    hits["most"] = [most(hit) for hit in hits.itertuples()]
    hits["is_logged"] = [frozenset(pair) in pairs for pair in zip(hits.id, hits.other, strict=True)]
    return log, hits
