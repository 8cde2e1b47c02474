import torch
import torch.nn.functional as F

from . import case, fixed, flags, integers, reals


@case(reals(2, 1, 3, 4))
def reshapes(x):
    flat = x.flatten(), x.flatten(1, 2), x.ravel(), x.unflatten(-1, (2, -1)), x.view(-1, 6)
    units = x.squeeze(), x.squeeze(1), x.squeeze(0), x.squeeze((0, 1)), x.unsqueeze(-1)
    like = x.reshape_as(x.mT), x.view_as(x.flatten()), torch.atleast_3d(x[0, 0, 0])
    return flat, units, like, torch.atleast_1d(x.sum()), torch.atleast_2d(x[0, 0, 0])


@case(reals(2, 3, 4))
def transposes(x):
    moved = x.movedim(0, -1), x.movedim((0, 1), (2, 0)), x.swapaxes(0, 2)
    return x.permute(2, 0, 1), x.transpose(-1, 0), x.mT, x[0].t(), x[0].T, x[0, 0].t(), moved


@case(reals(3, 1), reals(4))
def broadcasts(x, y):
    grids = torch.meshgrid(x[:, 0], y, indexing="ij"), torch.meshgrid(x[:, 0], y, indexing="xy")
    repeats = x.repeat(2, 1, 3), y.tile(2, 2), x.tile(3), x.repeat_interleave(2, 0)
    expanded = x.expand(2, -1, 4), y.expand_as(x + y), torch.broadcast_tensors(x, y)
    return expanded, grids, repeats, y.repeat_interleave(3)


@case(reals(7, 6))
def slices(x):
    runs = x[1:], x[:-2, 1:5:2], x[-3:100], x[-100:2], x[2], x[:, -1], x.narrow(1, -3, 2)
    parts = x.split(3), x.split([1, 5], 1), x.chunk(3), x.unbind(1)[2]
    return runs, parts, x.tensor_split(3), x.tensor_split([1, -2], 1)


@case(reals("n", "m"))
def dynamic_slices(x):
    runs = x[1:], x[:-2, 1::2], x[-2:], x[-1], x[: x.shape[0] // 2], x.narrow(1, 1, x.shape[1] - 2)
    return runs, x.roll(2, 1), x.flip(0), x.reshape(-1), x.T.reshape(x.shape[0], -1), x.triu(1)


@case(reals(2, 4, 5))
def strided_views(x):
    diagonals = x.diagonal(0, 1, 2), x.diagonal(2, 1, 2), x.diagonal(-1, 2, 0), x[0].diag(1)
    strided = (
        x.as_strided((3, 4), (2, 5), 1),
        x.mT.as_strided((2, 2), (1, 7)),
        x.as_strided((6,), (1,)),
    )
    embedded = x[0].diag_embed(1), x[0].diag_embed(-2, 0, 2), x[0, 0].diag(), x[0].trace()
    return diagonals, strided, embedded, x.unfold(2, 3, 1), x.unfold(1, 2, 2), x.tril(-1), x.triu()


@case(reals(2, 3), reals(2, 3))
def joins(x, y):
    stacks = torch.stack([x, y], -1), torch.hstack([x, y]), torch.vstack([x[0], y])
    turned = x.flip(0, 1), x.fliplr(), x.flipud(), [x.rot90(k) for k in (1, 2, -1)]
    rolled = x.roll(1), x.roll((1, -4), (0, 1))
    return torch.cat([x, y], 1), torch.cat([torch.empty(0), x]), stacks, turned, rolled


@case(reals(1, 2, 4, 5), reals(1, 1, 3, 3, 4))
def pads(x, y):
    modes = "constant", "reflect", "replicate", "circular"
    cropped = F.pad(x, (-1, 2, 1, -2), value=1.5), F.pad(x, (-1, 3, 0, 0), "reflect")
    others = [(F.pad(x[0], (1, 2), mode), F.pad(y, (1, 0, 2, 1, 0, 1), mode)) for mode in modes]
    return [F.pad(x, (1, 2, 3, 0), mode) for mode in modes], cropped, others


@case(reals(2, 8, 2, 4))
def shuffles(x):
    return F.pixel_shuffle(x, 2), F.pixel_unshuffle(x[0], 2), F.channel_shuffle(x, 2)


@case(reals(2, 3))
def factories(x):
    filled = torch.zeros(2), torch.ones(1, 2, dtype=torch.int32), torch.full((2,), 1.5)
    new = x.new_zeros(2), x.new_ones(2), x.new_full((2,), 7), torch.scalar_tensor(2.5)
    like = torch.zeros_like(x), torch.ones_like(x).bool(), torch.full_like(x, -3)
    ranges = (
        torch.arange(4),
        torch.arange(1, 9, 3),
        torch.arange(0, 1, 0.1),
        torch.arange(3, 0, -1.5),
    )
    spaced = torch.linspace(-1, 2, 7), torch.linspace(0, 9, 4).long(), torch.linspace(3, 5, 1)
    windows = torch.hann_window(6), torch.hamming_window(5, False), torch.blackman_window(8)
    emptied = torch.empty(2, 3).copy_(x[0]), torch.empty_strided((2,), (1,)).fill_(2)
    return filled, new, like, ranges, spaced, windows, emptied, torch.eye(3), torch.eye(2, 4)


@case(reals("n", 3), sizes=({"n": 4}, {"n": 1}, {"n": 0}, {"n": 2}))
def sizes_below_two(x):
    """PyTorch traces as if there were none, and declares x[:2] static."""
    return x[:2] * 2, x[1:] + x[:-1], x.mean(0), x.sum(0), x[:, :1].squeeze(1)


@case(reals("n", "m"))
def dynamic_factories(x):
    n, m = x.shape
    ranges = torch.arange(n), torch.arange(1, m, 2), torch.eye(n, m)
    return ranges, x.new_ones(n + 1, 2), torch.full((n,), m), torch.ones(n, n).tril()


@case(reals("n", "m"))
def arithmetic_on_sizes(x):
    n, m = x.shape
    whole = n * m + 1, m // 2, m % 3, -n // 2, torch.sym_max(n, 4), torch.sym_min(n, m), x.numel()
    real = x * m**-0.5, x / (n / 2), x[:, : torch.sym_int(m * 0.75)], x * torch.sym_float(n)
    return whole, real, x.stride(0)


@case(reals(4, 5, 6), integers(-4, 4, 2, 3), integers(0, 5, 3))
def subscripts(x, i, j):
    several = x[i, j], x[:, i, j], x[i, :, j], x[:, j[:, None], j], x[j[:1] % 4, j, j]
    return x[i], x[:, j], x[..., i], several, x.take(i), x.index_select(2, j)


@case(reals(4, 5), integers(0, 4, 3, 2))
def gathers(x, i):
    along = x.take_along_dim(i[:1], 1), x.take_along_dim(i), x.gather(0, i), x.gather(1, i)
    return along, F.embedding(i, x, padding_idx=1), F.one_hot(i, 5)


@case(reals(6, 3), fixed([1, 4, 2, 2, 5, 0]), fixed([0, 2, 2, 5]), reals(6))
def embedding_bags(table, i, offsets, weights):
    modes = [F.embedding_bag(i, table, offsets, mode=mode) for mode in ("sum", "mean", "max")]
    weighted = F.embedding_bag(i, table, offsets, mode="sum", per_sample_weights=weights)
    return modes, weighted, F.embedding_bag(i.view(2, 3), table, padding_idx=2)


@case(reals(4, 5), flags(4, 5), sizes=({}, {}, {}))
def sizes_from_data(x, b):
    found = b.nonzero(), torch.where(b), x[b], x[b[:, 0]], x[:, b[0]], x.masked_select(b[0])
    return found, x[x > 100], x[b].sum(), x[b].shape[0], x[0].repeat_interleave(b.sum(0))


@case(reals(6), integers(1, 6), sizes=({}, {}, {}))
def numbers_from_data(x, count):
    n = count.item()
    torch._check(n >= 1)
    torch._check(n <= 6)
    return x[:n], torch.zeros(n) + x[0].item(), torch.arange(n), x.topk(n)[0]


@case(reals(4, 5), fixed([[0, 3, 1], [2, 1, 0]]), reals(3, 4))
def scatters(x, i, y):
    plain = x.scatter(1, i, y), x.scatter(0, i, 2.5), x.scatter_add(0, i % 2, y)
    kinds = "sum", "prod", "mean", "amax", "amin"
    reduced = [
        x.scatter_reduce(1, i % 2, y, k, include_self=s) for k in kinds for s in (True, False)
    ]
    rows = (
        x.index_add(1, i[0] % 2, y.T, alpha=2),
        x.index_copy(1, i[0], y.T),
        x.index_fill(0, i[1], 7),
    )
    views = (
        x.slice_scatter(y.T[:, :2], 1, 1, 5, 2),
        x.select_scatter(y[0], 1, 2),
        x.diagonal_scatter(y[0]),
    )
    return plain, reduced, rows, views, x.masked_scatter(x > 0.5, y)


@case(reals(3, 4, 5), fixed([2, 0]), fixed([-1, 1]), reals(2, 4))
def subscripted_writes(x, i, j, y):
    results = [x.clone() for _ in range(6)]
    results[0][i] = 1.5
    results[1][i, :, j] = y
    results[2][:, j, i] = y[:, 0]
    results[3][x > 0] = -1
    results[4][:, x[0, :, 0] > 0] = 3
    results[5].index_put_((i * 0, j * 0), x[0, :2], accumulate=True)
    return results
