"""The names of a bundle's files, and the version of their format."""

FORMAT_VERSION = 2  # in version 1, the tables had real LIDs in the place of offsets, and no virtual LIDs

TABLES = "opensm-lfts.dump"
MATRIX = "opensm-lid-matrix.dump"
WEIGHTS = "opensm-hop-weights.conf"
LIDS = "guid2lid"
CONF = "opensm.conf"
POLICY = "qos-policy.conf"
REPORT = "report.json"
FABRIC = "fabric.ibnetdiscover"
STEP = "step-{}"  # a bundle inside a repaired one, to be loaded on the way to it

NAMES = (TABLES, MATRIX, WEIGHTS, LIDS, CONF, POLICY, REPORT, FABRIC)
