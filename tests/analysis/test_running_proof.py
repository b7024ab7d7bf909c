"""The incremental proof against the full verifier, which is its naive twin."""

import random
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import routegen
from routegen.analysis.fabric_changes import moved_to
from routegen.analysis.running_proof import RunningProof, Step
from routegen.analysis.transition import transition_cycle
from routegen.fabric.failures import trunks_of
from routegen.runtime.arrays import ints

CASES = [("fattree2:4x3", "updown", 1), ("torus:4x4", "updown", 1), ("torus:5x5", "lash", 8), ("random:10x3", "nue", 1)]


@given(st.sampled_from(CASES), st.integers(0, 2**32))
def test_it_agrees_with_the_full_verifier_through_any_changes(case, seed):
    whole, rng = routegen.generate(case[0], hosts=1), random.Random(seed)
    good = routegen.route(whole, case[1], lanes=case[2])
    proof = RunningProof(replace(good, ports=good.ports.copy()))
    for _ in range(8):
        old = replace(proof.routing, ports=proof.routing.ports.copy())
        if rng.random() < 0.3:
            fabric = whole.with_trunks(rng.sample(trunks_of(whole), rng.randrange(2)))
            proof.recable(fabric)
            assert np.array_equal(proof.multicast, moved_to(old, fabric).multicast)
        else:
            lids = ints(rng.sample(np.flatnonzero(whole.lid_owner >= 0).tolist(), 2))
            rows, tree = good.ports[lids], moved_to(good, old.fabric).multicast
            for row in rows[: rng.randrange(3)]:
                channel = rng.randrange(old.graph.channels)
                row[old.graph.src[channel]] = rng.choice([old.graph.port[channel], 255])
            new = replace(old, ports=old.ports.copy(), multicast=tree)
            new.ports[lids] = rows
            if transition_cycle(old, new):
                with pytest.raises(routegen.RoutingError):
                    proof.take(Step(lids, rows, tree))
                new = old
            else:
                proof.take(Step(lids, rows, tree))
            assert np.array_equal(proof.routing.ports, new.ports)
        assert np.array_equal(proof.users, RunningProof(proof.routing).users)
        assert (proof.is_whole and not proof.credit_loop()) == routegen.verify(proof.routing).safe


def test_a_step_that_claims_to_withdraw_cannot_add_a_route():
    routing = routegen.route(routegen.generate("torus:4x4", hosts=1), "updown")
    with pytest.raises(routegen.RoutingError):
        RunningProof(routing).take(Step(ints([1]), routing.ports[[9]], routing.multicast), withdraws_only=True)
