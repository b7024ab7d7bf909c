"""One routing in the making: trees, ranks and lanes, and the steps that improve them."""

import numpy as np

from routegen.algorithms.lane_assignment import choose_lanes, pack_lanes
from routegen.algorithms.legal_trees import Keep, route_legally
from routegen.algorithms.problem import Problem
from routegen.cdg.channel_order import PINNED, illegal_lanes, insert_heaviest_first, sift
from routegen.cdg.graph import turns_within
from routegen.engines.ranked.costs import Costs, Market, make_market
from routegen.engines.ranked.lanes import flow_by_lane
from routegen.engines.ranked.moves import improve
from routegen.routing.trees import Trees, taking, tally
from routegen.runtime.arrays import Bools, Ints, Singles, ints
from routegen.runtime.threads import spread

FORBIDDEN = 1e30  # a fine that no gain outweighs
_TOLL = 0.5
_SIBLING_TOLL = 0.5
_STEEPEST = 100.0
_FEW_TURNS = 500
_VISITS_PER_PART = 2500  # switches: less work than this is not worth handing to a thread


class Search:
    def __init__(
        self, problem: Problem, trees: Trees, ranks: Ints, multicast: Bools, rng: np.random.Generator, slack: float
    ) -> None:
        """`ranks` has a row per lane, and row 0 allows every turn of the multicast tree."""
        self.problem, self.graph, self.rng = problem, problem.graph, rng
        self.ranks, self.multicast, self.slack = ranks, multicast, slack
        self.illegal = illegal_lanes(self.graph, ranks)
        self.history = np.ones(self.graph.turns, np.float32)
        self.siblings = np.zeros((0, 0, 0), np.uint8)
        self.pair_lane = np.zeros((self.graph.switches * (len(ranks) > 1),) * 2, np.uint8)
        self._pinned = turns_within(self.graph, multicast)
        self.adopt(trees)

    def adopt(self, trees: Trees) -> None:
        self.trees = trees
        self.load, self.turn_flow = tally(self.graph, trees)

    @property
    def highest_load(self) -> float:
        return float((self.load * self.problem.slowness).max())

    def lane_flows(self) -> Singles:
        """[lane, turn] -> flow."""
        if len(self.ranks) == 1:
            return self.turn_flow[None]
        return flow_by_lane(self.graph, self.trees, self.pair_lane, len(self.ranks))

    def broken_turns(self, flows: Singles | None = None) -> Bools:
        """The turns that carry flow in a lane where they are illegal."""
        broken = np.zeros(self.graph.turns, np.bool_)
        for lane, flow in enumerate(self.lane_flows() if flows is None else flows):
            broken |= (flow > 0) & (self.illegal & (1 << lane) > 0)
        return broken

    def improve(self, fine: float, sharpness: int, pressure: float, only: Ints | None = None) -> int:
        """One round of moves over all trees, or `only` some. Returns how many were made.

        The peak prices of all channels, times the highest load, add up to `pressure` times the total load. So a lone
        hot channel is very dear, and a bottleneck that nothing can relieve leaves the other channels in peace.
        """
        use = self.load * self.problem.slowness
        costs = Costs(
            slowness=self.problem.slowness,
            per_scale=1 / max(use.mean(), 0.8 * use.max()),
            per_top=0.0,
            peak=0.0,
            sharpness=sharpness,
            slack=self.slack,
            turn_flow=self.turn_flow,
            illegal=self.illegal,
            fine=float(fine),
            history=self.history,
            pair_lane=self.pair_lane,
            siblings=self.siblings,
            sibling_toll=_SIBLING_TOLL,
        )
        batches = self._batches(ints(np.arange(len(self.trees.root))) if only is None else only, sharpness)
        markets = [make_market(self.graph, _TOLL, len(self.ranks)) for _ in batches[0]]

        def work(job: tuple[Market, Ints]) -> int:
            job[0].load[:] = self.load
            return improve(self.graph, self.trees, job[1], costs, job[0])

        moves = 0
        for batch in batches:
            use = self.load * self.problem.slowness
            top = use.max()
            crowd = ((use[use > (1 - 2.0 ** (2 - sharpness)) * top] / top) ** (2**sharpness - 1)).sum()
            costs = costs._replace(per_top=1 / top, peak=float(min(pressure * use.sum() / top / crowd, _STEEPEST)))
            moves += sum(spread(work, list(zip(markets, batch, strict=True))))
            self.load = self.load + sum(market.load - self.load for market in markets)
        if only is None:
            self.turn_flow = np.add.reduce([market.turn_flow for market in markets])
        else:
            self.adopt(self.trees)
        return moves

    def _batches(self, which: Ints, sharpness: int) -> list[list[Ints]]:
        """The destinations in random order, cut into batches whose parts run side by side.

        The parts of a batch do not see each other's moves, and would all flee the same hot channel. So a batch is a
        small share of the whole, the smaller the sharper the prices, and the destinations of one switch stay together.
        """
        roots, group = np.unique(self.trees.root[which], return_inverse=True)
        parts = min(len(roots), len(which) * self.graph.switches // (_VISITS_PER_PART + self.graph.channels // 2))
        abreast = 1 << min(max(parts // (6 << sharpness), 1 + (parts >= 48)).bit_length() - 1, 4)
        batches = max(min(6 << sharpness, parts // abreast // 2), min(parts, 8), 1)
        batches = max(batches, min(len(roots), int(len(which) * self.graph.channels / 2e7)) // abreast)
        place = self.rng.permutation(len(roots))[group]
        order = np.argsort(place + self.rng.random(len(which)))
        cuts = np.searchsorted(place[order], np.linspace(0, len(roots), batches * abreast + 1)[1:-1])
        pieces = np.split(which[order], cuts)
        return [pieces[first : first + abreast] for first in range(0, len(pieces), abreast)]

    def rerank(self, growth: float = 1.0, insert: bool = False) -> Bools:
        """Choose lanes and ranks so that little weight lies on illegal turns, and return those that are left.

        The history of each broken turn first grows by `growth`, so one that stays in demand wins in the end.
        """
        if len(self.ranks) > 1:
            choose_lanes(self.graph, self.trees, self.illegal, self.history, self.pair_lane, len(self.ranks))
            self.pair_lane[self.problem.manager_switches] = self.pair_lane[:, self.problem.manager_switches] = 0
        flows = self.lane_flows()
        self.history[self.broken_turns(flows)] *= growth
        seeds = self.rng.spawn(len(self.ranks))
        self.ranks = ints(
            spread(lambda lane: self._reranked(lane, flows[lane], seeds[lane], insert), range(len(seeds)))
        )
        self.illegal = illegal_lanes(self.graph, self.ranks)
        return self.broken_turns(flows)

    def _reranked(self, lane: int, flow: Singles, rng: np.random.Generator, insert: bool) -> Ints:
        weight = (flow + (flow > 0)) * self.history
        if lane == 0:
            weight[self._pinned] = PINNED

        def broken(rank: Ints) -> Singles:
            return weight[illegal_lanes(self.graph, rank[None]) > 0]

        rank = sift(self.graph, sift(self.graph, self.ranks[lane], weight, rng), weight, rng)
        if insert and 0 < np.count_nonzero(broken(rank)) < _FEW_TURNS:
            other = sift(self.graph, insert_heaviest_first(self.graph, rank, weight), weight, rng)
            rank = min(rank, other, key=lambda order: float(broken(order).sum()))
        return rank

    def pack_lanes(self) -> bool:
        """Try to end a search on several lanes with the trees as they are."""
        packed = pack_lanes(self.graph, self.trees, self.ranks, self.multicast, self.problem.manager_switches)
        if packed:
            self.pair_lane, self.ranks = packed
            self.illegal = illegal_lanes(self.graph, self.ranks)
        return bool(packed)

    def route_legally(self, trees: Trees, keep: Keep = Keep.NOTHING) -> None:
        """Give other trees cheap paths that are legal in lane 0."""
        use = self.load * self.problem.slowness / self.highest_load
        route_legally(self.graph, self.ranks[0], _TOLL + use + 4 * use**8, trees, keep)

    def mend(self, broken: Bools, keep: Keep = Keep.MOST) -> None:
        """On one lane, take these turns out of use, as far as `keep` allows."""
        which = taking(self.graph, self.trees, broken)
        mended = self.trees.take(which)
        self.route_legally(mended, keep)
        self.trees.ports[which] = mended.ports
        self.adopt(self.trees)
