"""The state of one search, and the steps that improve its trees, its ranks and its choice of VLs."""

from functools import cached_property

import numpy as np

from routegen.algorithms.lane_assignment import choose_lanes, pack_lanes
from routegen.algorithms.legal_trees import Keep, route_legally
from routegen.algorithms.link_cost import HOP_COST
from routegen.algorithms.problem import Problem
from routegen.cdg.channel_order import PINNED, illegal_lanes, insert_heaviest_first, sift
from routegen.cdg.graph import turns_within
from routegen.engines.ranked.costs import Costs, SearchState, make_search_state
from routegen.engines.ranked.lane_flows import flow_by_lane
from routegen.engines.ranked.objective import improve
from routegen.routing.trees import Trees, accumulate_loads, trees_using
from routegen.runtime.arrays import Bools, Bytes, Floats, Ints, Singles, ints
from routegen.runtime.threads import spread

FORBIDDEN = 1e30  # a penalty that no gain outweighs
_SIBLING_COST = 0.5  # of sharing a channel with another LID of the same port
_MAX_PEAK_FACTOR = 100.0
_SLACK = 0.1  # as in `Costs`
_FEW_TURNS = 500  # violations: with fewer, the slower greedy order is tried too
_VISITS_PER_PART = 2500  # switches: less work than this is not worth handing to a thread


class Search:
    """Trees and ranks under negotiation. The trees are free of credit loops once `violations` finds none.

    `ranks` is [VL, channel], and its row 0 always allows every turn of the `multicast` tree. `load` is by channel, and
    `turn_flow` by turn. `Costs` describes `illegal`, `history`, `siblings`, `pair_lane` and `slack`.
    """

    def __init__(
        self,
        problem: Problem,
        trees: Trees,
        ranks: Ints,
        multicast: Bools,
        rng: np.random.Generator,
        load: Floats | None = None,
    ) -> None:
        self.problem, self.graph, self.rng = problem, problem.graph, rng
        self.trees, self.ranks, self.multicast, self.slack = trees, ranks, multicast, _SLACK
        self.negotiated_peak = np.inf  # the highest load while a few illegal turns were left
        self.siblings = np.zeros((0, 0, 0), np.uint8)
        self.pair_lane = np.zeros((self.graph.switches * (len(ranks) > 1),) * 2, np.uint8)
        if load is None:
            self.adopt(trees)
        else:
            self.load = load

    # The arrays by turn are large, and a search that ends with the formula needs none of them.
    @cached_property
    def turn_flow(self) -> Singles:
        return accumulate_loads(self.graph, self.trees)[1]

    @cached_property
    def illegal(self) -> Bytes:
        return illegal_lanes(self.graph, self.ranks)

    @cached_property
    def history(self) -> Singles:
        return np.ones(self.graph.turns, np.float32)

    @cached_property
    def _pinned(self) -> Ints:
        return turns_within(self.graph, self.multicast)

    def copy(self) -> "Search":
        """A search on one VL that goes on from these trees and ranks."""
        trees = self.trees._replace(ports=self.trees.ports.copy())
        other = Search(self.problem, trees, self.ranks, self.multicast, self.rng, self.load.copy())
        other.slack = self.slack
        return other

    def adopt(self, trees: Trees) -> None:
        """Go on with these trees, and count their loads afresh."""
        self.trees = trees
        self.load, self.turn_flow = accumulate_loads(self.graph, trees)

    @property
    def highest_load(self) -> float:
        return float((self.load * self.problem.inverse_bandwidth).max())

    def lane_flows(self) -> Singles:
        """[VL, turn] -> flow."""
        if len(self.ranks) == 1:
            return self.turn_flow[None]
        return flow_by_lane(self.graph, self.trees, self.pair_lane, len(self.ranks))

    def violations(self, flows: Singles | None = None) -> Bools:
        """By turn, whether it carries flow on a VL where it is illegal."""
        violated = np.zeros(self.graph.turns, np.bool_)
        for lane, flow in enumerate(self.lane_flows() if flows is None else flows):
            violated |= (flow > 0) & (self.illegal & (1 << lane) > 0)
        return violated

    def improve(self, penalty: float, squarings: int, peak_weight: float, only: Ints | None = None) -> int:
        """Make one round of subtree moves over all trees, or `only` some, and count the moves.

        The load exponent is `2 ** squarings`. The peak term of `link_cost` is scaled so that its sum over all channels,
        times the highest load, is `peak_weight` times the total load. So a single overloaded channel costs very much,
        while a wide bottleneck that nothing can relieve does not distort the other routes.
        """
        relative = self.load * self.problem.inverse_bandwidth
        costs = Costs(
            inverse_bandwidth=self.problem.inverse_bandwidth,
            per_scale=1 / max(relative.mean(), 0.8 * relative.max()),
            per_top=0.0,
            peak_factor=0.0,
            squarings=squarings,
            slack=self.slack,
            turn_flow=self.turn_flow,
            illegal=self.illegal,
            penalty=float(penalty),
            history=self.history,
            pair_lane=self.pair_lane,
            siblings=self.siblings,
            sibling_cost=_SIBLING_COST,
        )
        batches = self._batches(ints(np.arange(len(self.trees.root))) if only is None else only, squarings)
        states = [make_search_state(self.graph, HOP_COST, len(self.ranks)) for _ in batches[0]]

        def work(job: tuple[SearchState, Ints]) -> int:
            job[0].load[:] = self.load
            return improve(self.graph, self.trees, job[1], costs, job[0])

        moves = 0
        for batch in batches:
            relative = self.load * self.problem.inverse_bandwidth
            top = relative.max()
            near_peak = ((relative[relative > (1 - 2.0 ** (2 - squarings)) * top] / top) ** (2**squarings - 1)).sum()
            costs = costs._replace(
                per_top=1 / top,
                peak_factor=float(min(peak_weight * relative.sum() / top / near_peak, _MAX_PEAK_FACTOR)),
            )
            moves += sum(spread(work, list(zip(states, batch, strict=True))))
            self.load = self.load + sum(state.load - self.load for state in states)
        if only is None:
            self.turn_flow = np.add.reduce([state.turn_flow for state in states])
        else:
            self.adopt(self.trees)
        return moves

    def _batches(self, which: Ints, squarings: int) -> list[list[Ints]]:
        """The destinations in random order, cut into batches whose parts run on separate threads.

        The parts of a batch do not see each other's moves, and would all leave the same overloaded channel at once. So
        a batch is a small share of the whole, and smaller with a higher load exponent. The destinations of one switch
        stay together. The cuts depend on the fabric alone, so the LFTs are the same on any number of cores.
        """
        roots, group = np.unique(self.trees.root[which], return_inverse=True)
        parts = min(len(roots), len(which) * self.graph.switches // (_VISITS_PER_PART + self.graph.channels // 2))
        threads = 1 << min(max(parts // (6 << squarings), 1 + (parts >= 48)).bit_length() - 1, 4)
        batches = max(min(6 << squarings, parts // threads // 2), min(parts, 8), 1)
        batches = max(batches, min(len(roots), int(len(which) * self.graph.channels / 2e7)) // threads)
        place = self.rng.permutation(len(roots))[group]
        order = np.argsort(place + self.rng.random(len(which)))
        cuts = np.searchsorted(place[order], np.linspace(0, len(roots), batches * threads + 1)[1:-1])
        pieces = np.split(which[order], cuts)
        return [pieces[first : first + threads] for first in range(0, len(pieces), threads)]

    def rerank(self, growth: float = 1.0, insert: bool = False) -> Bools:
        """Choose VLs and ranks so that little weight lies on illegal turns, and return the violations left.

        The history cost of each violated turn first grows by the factor `growth`, so one that stays in demand is made
        legal in the end. `insert` also tries `insert_heaviest_first`, which is slower and can leave a local optimum.
        """
        if len(self.ranks) > 1:
            choose_lanes(self.graph, self.trees, self.illegal, self.history, self.pair_lane, len(self.ranks))
            self.pair_lane[self.problem.manager_switches] = self.pair_lane[:, self.problem.manager_switches] = 0
        flows = self.lane_flows()
        self.history[self.violations(flows)] *= growth
        seeds = self.rng.spawn(len(self.ranks))
        self.ranks = ints(
            spread(lambda lane: self._reranked(lane, flows[lane], seeds[lane], insert), range(len(seeds)))
        )
        self.illegal = illegal_lanes(self.graph, self.ranks)
        return self.violations(flows)

    def _reranked(self, lane: int, flow: Singles, rng: np.random.Generator, insert: bool) -> Ints:
        """New ranks for one VL: a heuristic for the minimum feedback arc set of the turns in use."""
        weight = (flow + (flow > 0)) * self.history
        if lane == 0:
            weight[self._pinned] = PINNED

        def violated(rank: Ints) -> Singles:
            return weight[illegal_lanes(self.graph, rank[None]) > 0]

        rank = sift(self.graph, sift(self.graph, self.ranks[lane], weight, rng), weight, rng)
        if insert and 0 < np.count_nonzero(violated(rank)) < _FEW_TURNS:
            other = sift(self.graph, insert_heaviest_first(self.graph, rank, weight), weight, rng)
            rank = min(rank, other, key=lambda order: float(violated(order).sum()))
        return rank

    def pack_lanes(self) -> bool:
        """Try to end a search on several VLs with the trees as they are, by changing only VLs and ranks."""
        packed = pack_lanes(self.graph, self.trees, self.ranks, self.multicast, self.problem.manager_switches)
        if packed:
            self.pair_lane, self.ranks = packed
            self.illegal = illegal_lanes(self.graph, self.ranks)
        return bool(packed)

    def route_legally(self, trees: Trees, keep: Keep = Keep.NOTHING) -> None:
        """Give trees that are not part of the search cheap paths that are legal on VL 0."""
        relative = self.load * self.problem.inverse_bandwidth / self.highest_load
        route_legally(self.graph, self.ranks[0], HOP_COST + relative + 4 * relative**8, trees, keep)

    def reroute_legally(self, violated: Bools, keep: Keep = Keep.MOST) -> None:
        """On one VL, reroute the trees that take these turns by legal ones, as far as `keep` allows."""
        which = trees_using(self.graph, self.trees, violated)
        rerouted = self.trees.take(which)
        self.route_legally(rerouted, keep)
        self.trees.ports[which] = rerouted.ports
        self.adopt(self.trees)
