"""Protocol buffers without their schema: just the fields, by number. Damage raises ValueError or IndexError."""

from __future__ import annotations

import struct

Fields = dict[int, list[int | bytes]]
DAMAGE = (ValueError, IndexError, struct.error)


def varint(data: bytes, place: int) -> tuple[int, int]:
    value = 0
    for shift in range(0, 70, 7):
        byte = data[place]
        value, place = value | (byte & 0x7F) << shift, place + 1
        if byte < 0x80:
            return value & (2**64 - 1), place
    raise ValueError("varint")


def fields_of(data: bytes) -> Fields:
    fields: Fields = {}
    place = 0
    while place < len(data):
        tag, place = varint(data, place)
        wire = tag & 7
        value: int | bytes
        if wire == 0:
            value, place = varint(data, place)
        elif wire in (1, 2, 5):
            size, place = varint(data, place) if wire == 2 else (8 if wire == 1 else 4, place)
            value, place = data[place : place + size], place + size
        else:
            raise ValueError("wire type")
        fields.setdefault(tag >> 3, []).append(value)
    if place > len(data):
        raise ValueError("length")
    return fields


def integer(fields: Fields, number: int) -> int:
    if not isinstance(value := fields.get(number, [0])[-1], int):
        raise ValueError("integer")
    return value


def as_bytes(value: int | bytes) -> bytes:
    if not isinstance(value, bytes):
        raise ValueError("bytes")
    return value


def string(fields: Fields, number: int) -> str:
    return as_bytes(fields.get(number, [b""])[-1]).decode(errors="replace")


def messages(fields: Fields, number: int) -> list[Fields]:
    return [fields_of(as_bytes(value)) for value in fields.get(number, [])]


def signed(value: int) -> int:
    return value - 2**64 if value >= 2**63 else value


def double(fields: Fields, number: int) -> float | None:
    return float(struct.unpack("<d", as_bytes(fields[number][-1]))[0]) if number in fields else None
