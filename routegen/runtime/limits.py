"""InfiniBand's limits, and ours."""

MAX_LID = 0xBFFF
MAX_PORTS = 254
NO_ROUTE = 255
MAX_LMC = 7
MAX_LANES = 8
SERVICE_LEVELS = 16
MAX_HOPS = 63  # switch to switch, for a path and across the multicast tree
MAX_TURNS = 2**31 - 1  # they are indexed with 32 bits
MAX_TEXT_BYTES = 256 << 20  # after decompression
# Tables are streamed. They may have that much, and so many lines, on top of what the fabric's entries could take.
MAX_SPARE_LINES = 1 << 18
MAX_ENTRY_BYTES = 256
MAX_TABLE_LINE = 1 << 20
MAX_LIST_LINE = 2000  # characters, in a list that has a line for each port
MAX_LISTED_NAMES = 1 << 16  # in one node list
MAX_SIMULATED_NODES = 1 << 22  # of a shape that is routed from coordinates
MAX_SIMULATED_BUFFERS = 1 << 27
MAX_TICKS = 2**31 - 2**24  # the simulator's clock has 32 bits
MAX_MARKINGS = 200_000  # of a Petri net
MAX_MODEL_DIMENSIONS = 20
MAX_MODEL_SIDE = 1 << 16
MAX_MODEL_PACKETS = 64  # in an input buffer, times those in an output buffer: the router model's nets grow with that
