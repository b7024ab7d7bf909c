"""The compiled part of the simulator. It works per packet and hop: consecutive flits move as one train."""
