import torch
import torch.nn.functional as F

from . import case, fixed, flags, integers, reals

INF = float("inf")


@case(reals(2, 3, 4))
def sums(x):
    whole = x.sum(), x.mean(), x.prod(), x.max(), x.min(), x.sum().sum(0)
    along = (
        x.sum((0, 2)),
        x.mean(-1, True),
        x.prod(1),
        x.amax((1, 2)),
        x.amin(0),
        x.logsumexp((0, 1)),
    )
    places = x.argmax(), x.argmin(1, True), x.max(1), x.min(-1, True), x.aminmax(dim=1)
    return whole, along, places, x.argmax(keepdim=True)


@case(flags(3, 4), integers(100, 120, 3, 4, dtype=torch.int8))
def sums_of_integers(b, i):
    truths = b.any(), b.all(0), b.any((0, 1), True), b.max(1), i.count_nonzero(0), b.count_nonzero()
    return b.sum(), i.sum(1), i.cumsum(0), b.cumsum(1), i.mean(0, dtype=torch.float32), truths


@case(reals("n", 3, "m"))
def spreads(x):
    variances = x.var(), x.var(0, unbiased=False), x.var((0, 2), correction=2, keepdim=True)
    return variances, x.std(-1), torch.var_mean(x, 2), torch.std_mean(x, 0, correction=0)


@case(reals(3, 4), reals(5, 4))
def norms_and_distances(x, y):
    norms = [torch.linalg.vector_norm(x, p, 1) for p in (0, 1, 2, 3, 0.5, INF, -INF)]
    others = x.norm(), x.norm(1, 0, True), torch.linalg.norm(x), torch.linalg.norm(x, 3, 1)
    many = torch.cdist(x.repeat(9, 1), y), torch.cdist(x, y), torch.cdist(x, y, 1), F.pdist(y)
    pairs = F.pairwise_distance(x, y[:3]), F.cosine_similarity(x[:, None], y, -1)
    return norms, others, many, pairs, F.normalize(x)


@case(reals(3, 5), integers(0, 3, 7))
def running_totals(x, i):
    differences = x.diff(), x.diff(2, 1, x[:, :1], x[:, 2:]), (i > 0).diff()
    return x.cumsum(1), x.cumprod(0), x.logcumsumexp(1), x.cummax(1), i.cummin(0), differences


@case(reals(3, 6), integers(0, 3, 9))
def sorts(x, i):
    ties = i.sort(stable=True), i.argsort(descending=True, stable=True)
    middle = x.median(), x.median(1), x.kthvalue(2, 0, True)
    return x.sort(), x.sort(0, True), x.argsort(), x.topk(2), x.topk(2, 0, False), ties, middle


@case(fixed([[1.0, 3, 3, 5, 7], [0, 2, 4, 6, 8]]), fixed([[3.0, 0, 9, 5], [4, 4.5, -1, 8]]))
def searches(rows, x):
    found = torch.searchsorted(rows, x), torch.searchsorted(rows, x, right=True)
    return (
        found,
        torch.bucketize(x, rows[0]),
        torch.bucketize(x, rows[0], right=True, out_int32=True),
    )


@case(integers(0, 6, 3, 4), decomposes=False)
def distinct_elements(i):
    counts = i.flatten().bincount(minlength=3)
    return (
        i.unique(),
        i.unique(return_inverse=True, return_counts=True),
        (i % 2).unique(dim=1),
        counts,
    )


@case(reals(2, 3, 4), reals(4, 5), reals(4), reals(5))
def products(x, y, v, w):
    plain = x @ y, x @ v, v @ y, v.dot(v), x[0].mm(y), x.bmm(x.mT), x[0].mv(v), v.outer(w)
    added = (
        w.addmm(x[0], y, beta=2, alpha=0.5),
        w.addmv(y.T, v),
        (x @ x.mT).baddbmm(x, x.mT, beta=0),
    )
    general = torch.einsum("bij,jk->bki", x, y), torch.tensordot(x, x, ([0, 2], [0, 2])), x.inner(v)
    layers = F.linear(x, y.T, w), F.linear(v, v), F.bilinear(x[0].T, y[:, :4], x, v[:2])
    crosses = torch.linalg.cross(x[0].T, x[1].T), torch.cross(x[0], x[1], 0)
    return plain, added, general, layers, crosses, v[:3].addbmm(x, x.mT)


@case(reals("n", 4), reals(3, 4, 2), fixed([1, 1, 3]), decomposes=False)
def experts(x, weights, ends):
    import transformers.integrations.moe  # noqa: F401

    histograms = x.histc(5, -1, 1), x.histc(4), ends.float().histc(3, 0, 2)
    return torch.ops.transformers.grouped_mm_fallback(x, weights, ends.int()), histograms


@case(reals(2, 4, 4), decomposes=False)
def inverses(x):
    return torch.linalg.inv(x), torch.linalg.det(x), x[0].inverse()


@case(reals(3, 6, 8))
def fourier_transforms(x):
    fft, z = torch.fft, torch.complex(x, x.flip(0))
    single = (
        fft.fft(x),
        fft.ifft(z, 5, 1),
        fft.rfft(x, 10, norm="ortho"),
        fft.irfft(z, norm="forward"),
    )
    planes = fft.fft2(z), fft.ifft2(z, norm="ortho"), fft.rfft2(x, (5, 7)), fft.irfft2(z, (6, 9))
    wholes = fft.fftn(x), fft.ifftn(z, dim=(0, 2)), fft.rfftn(x, (4, 4)), fft.irfftn(z)
    shifts = fft.fftshift(z), fft.ifftshift(x, 0), fft.fftfreq(5, 0.5), fft.rfftfreq(6)
    return single, planes, wholes, shifts


@case(reals(2, 64))
def short_time_transforms(x):
    window = torch.hann_window(12)
    spectra = torch.stft(x, 16, 4, 12, window, return_complex=True)
    plain = torch.stft(x[0], 8, center=False, normalized=True, onesided=False, return_complex=True)
    return spectra, plain


@case(reals(2, 9, 7, dtype=torch.complex64), decomposes=False)
def inverse_short_time_transforms(z):
    window = torch.hann_window(12)
    return torch.istft(z, 16, 4, 12, window), torch.istft(z[0], 16, normalized=True, length=20)
