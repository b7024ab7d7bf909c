"""The names of a bundle's files, and the version of their format."""

FORMAT_VERSION = 1

TABLES = "opensm-lfts.dump"
MATRIX = "opensm-lid-matrix.dump"
LIDS = "guid2lid"
CONF = "opensm.conf"
POLICY = "qos-policy.conf"
REPORT = "report.json"
FABRIC = "fabric.ibnetdiscover"
STEP = "step-{}"  # a bundle inside a repaired one, to be loaded on the way to it

NAMES = (TABLES, MATRIX, LIDS, CONF, POLICY, REPORT, FABRIC)
