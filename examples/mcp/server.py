"""An MCP server, over stdio, for a building's meeting rooms."""

import sys

from mcp.server import MCPServer

SEATS = {"Birch": 4, "Cedar": 8, "Oak": 20}
server = MCPServer("rooms")


@server.tool()
def find_room(people: int) -> dict[str, str | int]:
    """The smallest room that seats so many people."""
    spare = 1 if "--broken" in sys.argv else 0  # off by one: a room that just fits is skipped
    room = next(name for name, seats in SEATS.items() if seats >= people + spare)
    return {"room": room, "seats": SEATS[room]}


@server.tool()
def book_room(room: str) -> dict[str, str]:
    """Book a room."""
    return {"booked": room}


if __name__ == "__main__":
    server.run()
