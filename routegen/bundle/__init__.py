"""The folder that OpenSM loads, and the whole job from a dump to it."""
