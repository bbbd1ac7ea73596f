"""Plans a product: its register tiling, its cache blocking and its split into tasks.

Whatever decides the order of a sum follows from the problem and the processor alone, so that the
number of threads never changes a result. Costs are rough counts of cycles on one core.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

from algrad.compiler.llvm.products.problem import ProductProblem
from algrad.compiler.llvm.targets import Target

IN_FLIGHT = 8  # Independent sums that keep two multiply-add units of four cycles busy.
MOST_ROWS = 8  # Each takes an address register.
LONGEST_SUM = 256  # Terms added one after another, which bounds the rounding error.
PANEL_BYTES = 32 << 10  # A panel of `b` is reused by every tile of a block, so it should fit L1.
BLOCK_BYTES = 512 << 10  # A block of `a` is reused for every panel, so it should fit L2.
BYTES_PER_CYCLE = 24  # The bandwidth of the L2 cache.
TASK_CYCLES = 6000  # The least that is worth sending to another thread.
TASKS_PER_THREAD = 4  # So that the others can make up for a thread that comes late.
MOST_SPLITS = 64
CALL_CYCLES = 1500  # The least that hides the cost of a call from unoptimised code.


class Tile(NamedTuple):
    """A register tile: a block of `c` that is accumulated in registers.

    Its vectors usually lie along the rows of `b` and `c`, and meet single entries of `a`. In a
    tile of `dots` they lie along the sum, and are added up across their lanes at the end.
    """

    rows: int
    columns: int
    lanes: int
    dots: bool

    @property
    def vectors(self) -> int:
        """The vectors of `b` that one step loads."""
        return self.columns if self.dots else ceil_div(self.columns, self.lanes)

    @property
    def sums(self) -> int:
        return self.rows * self.vectors

    @property
    def step(self) -> int:
        """The terms that one step adds to each entry."""
        return self.lanes if self.dots else 1


@dataclass(frozen=True)
class ProductPlan:
    """How a product is split into tasks and cache blocks.

    A task takes `matrices` of the batch, and in each one block of `c` over one `span` of the sum.
    It goes through its span `depth` terms at a time, first packing that block of `b` if `packs`.
    A `staged` plan writes the result of each span to scratch, to be added into `c` afterwards.
    """

    problem: ProductProblem
    transposed: bool  # Whether `problem` is the transpose of the one that was posed.
    tile: Tile
    unroll: int
    chains: int  # The unrolled steps take turns among this many sets of sums.
    staged: bool
    span: int
    depth: int
    matrices: int
    rows: int
    columns: int
    packs: bool = False
    threaded: bool = False
    shares: bool = False  # Whether its blocks are large enough to go to a shared kernel.

    @property
    def splits(self) -> int:
        return ceil_div(self.problem.k, self.span)

    @property
    def grid(self) -> tuple[int, int, int, int]:
        """The tasks along the batch, the sum, the rows and the columns."""
        p = self.problem
        groups = ceil_div(p.count, self.matrices)
        return groups, self.splits, ceil_div(p.m, self.rows), ceil_div(p.n, self.columns)


@lru_cache(maxsize=256)  # an unrolled loop poses the same few problems on every pass
def plan(problem: ProductProblem, target: Target, threads: int | None) -> ProductPlan:
    """The best way found for a problem with no size of zero. `threads` is None for serial code."""
    options = [(p, tile) for p in (problem, problem.transposed()) for tile in _tiles(p, target)]
    p, tile = min(options, key=lambda option: _cost(*option) * _rarity(option[1], target))
    cycles = max(_cost(p, tile), _bytes(p) / BYTES_PER_CYCLE)
    worthwhile = max(1, int(cycles / TASK_CYCLES)) if threads else 1
    unroll, chains = _unrolling(p, tile)
    stride = unroll * tile.step
    span = _part(p.k, _splits(p, worthwhile), stride)
    depth = _part(span, ceil_div(span, _deepest(p, tile, chains)), stride)
    staged = span < p.k or p.c.column != 1
    tasks = min(worthwhile, TASKS_PER_THREAD * threads) if threads and threads > 1 else 1
    whole = ProductPlan(
        p, p is not problem, tile, unroll, chains, staged, span, depth, p.count, p.m, p.n
    )
    return _blocked(whole, tasks)


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def power_of_two(least: int) -> int:
    return 1 << (least - 1).bit_length()


def _part(size: int, parts: int, unit: int) -> int:
    """The size, in whole units, of at most this many parts that are as equal as can be."""
    return ceil_div(ceil_div(size, unit), parts) * unit


def _bytes(p: ProductProblem) -> int:
    return p.count * (p.m * p.k + p.k * p.n + p.m * p.n) * p.itemsize


def _tiles(p: ProductProblem, target: Target) -> Iterator[Tile]:
    """Every tile that fits the problem and the registers."""
    lanes = target.lanes(8 * p.itemsize)
    registers = target.vector_registers - (0 if target.has_fma else 1)
    shapes = [
        (min(p.n, v * lanes), lanes, False) for v in range(1, min(8, ceil_div(p.n, lanes)) + 1)
    ]
    if p.b.row == 1 and p.k > 1:
        short = min(lanes, power_of_two(p.k))
        shapes += [(columns, short, True) for columns in {min(p.n, c) for c in (1, 2, 4, 8)}]
    for columns, width, dots in shapes:
        vectors = Tile(1, columns, width, dots).vectors
        masks = (p.k if dots else columns) % width != 0 and target.vector_bytes == 32
        most = max(1, (registers - vectors - 1 - masks) // vectors)
        for rows in range(1, min(most, MOST_ROWS, p.m) + 1):
            yield Tile(rows, columns, width, dots)


def _cost(p: ProductProblem, tile: Tile) -> float:
    whole, rest = divmod(p.n, tile.columns)
    strip, code = whole * _tile_cost(p, tile), tile.sums
    if rest:
        edge = tile._replace(columns=rest)
        strip, code = strip + _tile_cost(p, edge), code + edge.sums
    cycles = ceil_div(p.m, tile.rows) * strip
    if p.b.column != 1 and not tile.dots:
        shuffled = p.b.row == 1 and p.n >= tile.lanes
        cycles += p.k * p.n * (5 / tile.lanes if shuffled else 1.5) + 40
    if p.c.column != 1:
        cycles += 2 * p.m * p.n + 10
    return p.count * cycles + 2 * code  # Between near equals, the one that compiles sooner.


def _rarity(tile: Tile, target: Target) -> float:
    """A small handicap on all but the usual tile, whose kernel most products can share."""
    return 1 if tile == (6, target.vector_registers // 8 * tile.lanes, tile.lanes, False) else 1.05


def _tile_cost(p: ProductProblem, tile: Tile) -> float:
    gathers = tile.lanes if tile.dots and p.a.column != 1 else 1
    loads = tile.rows * gathers + 2 * tile.vectors  # A vector often straddles two cache lines.
    step = max(tile.sums / 2, loads / 2, 4 / _chains(p, tile)) + (loads + 2) / 10
    across = 2 * tile.sums + 4 * tile.rows if tile.dots else 0
    return ceil_div(p.k, tile.step) * step + across + tile.sums + 10


def _chains(p: ProductProblem, tile: Tile) -> int:
    return max(1, min(IN_FLIGHT // tile.sums, 4, p.k // (8 * tile.step)))


def _unrolling(p: ProductProblem, tile: Tile) -> tuple[int, int]:
    steps, chains = ceil_div(p.k, tile.step), _chains(p, tile)
    return (steps, 1) if steps <= 4 and steps * tile.sums <= 32 else (chains, chains)


def _splits(p: ProductProblem, worthwhile: int) -> int:
    """Split-K: cut a long sum so that threads share no operands and partial results stay small."""
    most = min(worthwhile // p.count, MOST_SPLITS // p.count, p.k * (p.m + p.n) // (8 * p.m * p.n))
    if p.b.row == 1 and p.a.column == 1 and max(p.m, p.n) >= 64:
        return 1  # Both operands lie along the sum, and whole rows are the better share.
    most = min(most, p.k // 64)
    return power_of_two(most + 1) // 2 if most > 1 else 1


def _deepest(p: ProductProblem, tile: Tile, chains: int) -> int:
    if not tile.dots and p.m <= tile.rows and p.b.column == 1 and p.n > 2 * tile.columns:
        return 8  # Each row of `b` is a stream, read once, and prefetchers follow only so many.
    cheap_passes = p.m * p.n * p.itemsize <= BLOCK_BYTES and p.k <= 64 * LONGEST_SUM
    if not tile.dots and abs(p.a.column) * p.itemsize >= 256 and cheap_passes:
        return 64  # Each term of a strip of `a` takes a cache line, and they crowd into few sets.
    return LONGEST_SUM * chains * tile.step


def _blocked(plan: ProductPlan, tasks: int) -> ProductPlan:
    """Cut a plan into blocks that fit the caches, and further until there are enough tasks."""
    p, tile = plan.problem, plan.tile
    must_pack = p.b.column != 1 and not tile.dots
    panels, strips = ceil_div(p.n, tile.columns), ceil_div(p.m, tile.rows)
    across = down = 1
    if strips > 1 or must_pack:
        fitting = max(1, PANEL_BYTES // (plan.depth * tile.columns * p.itemsize))
        across = ceil_div(panels, fitting)
    if across > 1:
        down = ceil_div(p.m, max(256, BLOCK_BYTES // (plan.span * p.itemsize)))

    matrices = ceil_div(p.count, tasks)
    each = ceil_div(tasks, p.count * plan.splits)
    if across * down < each:
        if p.m >= p.n // across:
            down = min(strips, ceil_div(each, across))
        across = min(panels, max(across, ceil_div(each, down)))
    if p.count > 1 and across * down > 1:
        matrices = 1  # So that the blocks of one matrix follow each other.

    rows, columns = _part(p.m, down, tile.rows), _part(p.n, across, tile.columns)
    # Rows that lie a multiple of 1 KiB apart crowd into a few sets of the cache.
    least = 5 if p.b.row * p.itemsize % 1024 == 0 and plan.depth > 32 else 16
    pays = not tile.dots and tile.vectors > 1 and rows >= least * tile.rows and p.k > 1
    cycles = rows * ceil_div(columns, tile.lanes) * plan.depth / 2
    return replace(
        plan,
        matrices=matrices,
        rows=rows,
        columns=columns,
        packs=must_pack or pays,
        threaded=tasks > 1,
        shares=not tile.dots and strips > 1 and cycles >= CALL_CYCLES,
    )
