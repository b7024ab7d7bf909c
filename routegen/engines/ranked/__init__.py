"""The default engine, which searches for the destinations' trees and an order of the channels together.

Why it is safe. Every channel between switches has a rank, and a turn from one channel into the next is legal if the
rank rises. Legal turns cannot form a cycle, so LFTs that use no others have no credit loop (Dally and Seitz, IEEE
Transactions on Computers 36, 1987). The turns of one spanning tree are kept legal throughout. That tree carries
multicast, and gives every switch a legal path to every destination, so a search on one virtual lane (VL) can always
end safely. On several VLs each has its own ranks, and a search that does not end legal is thrown away.

How it works. The search is negotiated congestion (PathFinder: McMurchie and Ebeling, FPGA 1995), applied to turns. A
tree may take an illegal turn at a penalty, which grows with each round and with the turn's history of violations.
Between rounds the ranks move so that the least weight lies on illegal turns, which is a minimum feedback arc set
problem. So each disputed turn is in the end either given up or made legal. A round costs destinations times channels.

On a fat tree a closed formula gives nearly the final tables at once, under ranks that follow the levels. A quick search
then moves only the routes round the damage, and negotiation is left for what that cannot put right.

Read from the top down: `engine` decides which searches run, and `results` judges them. For fat trees, `hierarchy` finds
the levels, `formula` fills the tables and `relief` is the quick search. For negotiation, `trial` is the schedule,
`starts` and `trunk_trees` give its first state, and `search` has its steps. `objective` and `costs` say what a move is
worth.
"""

from routegen.engines.ranked.engine import route

__all__ = ["route"]
