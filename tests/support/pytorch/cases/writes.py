"""Programs that change tensors in place."""

import torch
from torch import nn

from . import case, integers, reals


@case(reals(3, 4))
def writes_through_slices(x):
    y = x * 2
    before, row = y + 0, y[1]
    y[:, :2] = 0
    y[2, 1::2] += x[0, :2]
    y[0].mul_(3).add_(1)
    row[-1] = 9
    return before, y, row, y.sum()


@case(reals("n", "m"))
def writes_through_dynamic_slices(x):
    y = x.clone()
    y[1:, :-1] = x[:-1, 1:]
    y[-1] *= 2
    y[:, ::2].neg_()
    y[:2, -3:] = 1
    return y


@case(reals(2, 3, 4))
def writes_through_other_views(x):
    y = x + 1
    turned, flat, (left, right) = y.permute(2, 0, 1), y.view(-1), y.chunk(2, -1)
    turned[1].zero_()
    flat[5:8] = -1
    right.sigmoid_()
    y[0].diagonal().fill_(7)
    y.unsqueeze(0).expand(1, 2, 3, 4)[0, 1, 2].exp_()
    y.unbind(1)[0].copy_(x[0, 0])
    return y, turned, flat, left


@case(reals(2, 3, 4), decomposes=False)  # which would make the dropout a copy
def views_that_may_be_copies(x):
    y = x + 1
    shared = [y.reshape(6, 4), y[:, 1:].reshape(2, 8), y.contiguous(), y.float(), y.flatten(1)]
    shared += [y.mT.reshape(2, 2, 2, 3), torch.dropout(y, 0.5, False), y.detach()]
    copied = [y.mT.reshape(-1), y[:, 1:].reshape(4, 4), y.mT.contiguous(), y.double()]
    copied += [y.to(torch.float32, copy=True), y.clone()]
    for i, tensor in enumerate(shared + copied):
        tensor[0] += i + 1
    return y, shared, copied


@case(reals(3, 4))
def changes_of_shape_in_place(x):
    y = x + 1
    y.t_()
    y.unsqueeze_(0)
    y[0, 1] = 5
    z = torch.empty(3, 4)
    torch.atan2(x, x + 1, out=z)
    return y, z, (x + 0).resize_(2, 5)


@case(reals(3, 2), reals(3))
def writes_to_complex_numbers(x, y):
    z = torch.view_as_complex(x + 1)
    z[1:] *= 2j
    z.imag[0] = y[0]
    return z


class Counter(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.ones(3))
        self.register_buffer("cache", torch.zeros(4, 3), persistent=False)


@case(
    reals(3),
    integers(0, 4, 1),
    layers=lambda: [Counter()],
    writes=("layers.0.total", "layers.0.cache"),
    sizes=({}, {}, {}),
)
def buffers_that_change(counter, x, place):
    with torch.no_grad():
        counter.total.add_(x)
    counter.cache.index_copy_(0, place, x[None])
    return counter.cache.sum(0) * counter.total


@case(reals(3), reals(2, 3), writes=("inputs_1",))
def inputs_that_change(x, cache):
    cache[1] = x
    return cache.sum(0)
