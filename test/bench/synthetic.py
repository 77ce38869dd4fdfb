"""Seeded phones that drive to and fro on one long road, with a receiver's noise."""

import random

from . import datasets
from .common import ROUTES

DEGREES_PER_STEP = 0.0001  # 11 m each second
START = 1_700_000_000


def write_drives(path, devices, fixes, road_steps, start=START):
    """So many fixes for each device, in trips from one end of the road to the other."""
    chance = random.Random(1)
    with path.open("w") as file:
        file.write("device,time,lon,lat\n")
        for device in devices:
            side = chance.gauss(0, 0.0004)
            for n in range(fixes):
                trip, step = divmod(n, road_steps)
                lon = (road_steps - step if trip % 2 else step) * DEGREES_PER_STEP
                file.write(f"{device},{start + n + trip * 3600},{chance.gauss(lon, 3e-5):.7f},"
                           f"{chance.gauss(side, 3e-5):.7f}\n")
    return path


def routes(db, steps, road_steps, epsilon):
    """Stretches of the road. Each bends away at its end, so that no trip matches all of it."""
    chance = random.Random(2)
    result = []
    for _ in range(ROUTES):
        start = chance.uniform(0, road_steps - steps) * DEGREES_PER_STEP
        length = steps * DEGREES_PER_STEP
        corners = (start, 0), (start + 0.9 * length, 0), (start + length, length / 20)
        result.append(db.value("SELECT route_query(%s, %s)", datasets.line(corners), epsilon))
    return result
