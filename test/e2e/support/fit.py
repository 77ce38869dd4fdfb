"""Writes FIT files."""

import struct

EPOCH = 631065600
TIME, LAT, LON, ACCURACY = (253, 4, 0x86), (0, 4, 0x85), (1, 4, 0x85), (31, 1, 2)
NO_POSITION = 0x7fffffff


def with_checksum(content):
    checksum = 0
    for byte in content:
        checksum ^= byte
        for _ in range(8):
            checksum = checksum >> 1 ^ 0xa001 * (checksum & 1)
    return content + struct.pack("<H", checksum)


def fit(*records, header_size=14, file_type=4):
    body = define(0, 0, [(0, 1, 0)]) + bytes([0, file_type]) + b"".join(records)
    header = struct.pack("<BBHI4s", header_size, 0x20, 2100, len(body), b".FIT")
    return with_checksum(with_checksum(header)[:header_size] + body)


def define(local, message, fields, order="<", developer=()):
    head = struct.pack(f"{order}BBBHB", 0x40 | 0x20 * bool(developer) | local, 0, order == ">",
                       message, len(fields))
    rest = [(len(developer),), *developer] if developer else []
    return head + b"".join(map(bytes, fields + rest))


def position(lon, lat, order="<"):
    return struct.pack(f"{order}ii", round(lat / 180 * 2 ** 31), round(lon / 180 * 2 ** 31))


def point(fix, local=1, order="<"):
    return struct.pack(f"{order}BI", local, fix[0] - EPOCH) + position(*fix[1:], order)
