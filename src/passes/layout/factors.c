#include "passes/layout/factors.h"

/* A wrong guess about symbols only makes a run longer than it need be. */
static bool is_ahead(kr_dims *dims, kr_dim a, kr_dim b)
{
    return kr_is_static(a) && kr_is_static(b) ? a > b : kr_dim_mod(dims, a, b) == 0;
}

/* Numbers the runs on both sides; unit axes belong to none. Returns false if sizes do not pair up.
 */
static bool find_runs(kr_dims *dims, const kr_shape sides[2], int runs[2][KR_MAX_RANK])
{
    int next[2] = {0, 0}, run = 0;
    kr_dim product[2] = {1, 1};
    for (;;) {
        for (int s = 0; s < 2; s++)
            for (; next[s] < sides[s].rank && sides[s].dims[next[s]] == 1; next[s]++)
                runs[s][next[s]] = -1;
        int s = is_ahead(dims, product[0], product[1]); /* extend the other side */
        if (next[s] == sides[s].rank)
            s = 1 - s;
        if (next[s] == sides[s].rank)
            return product[0] == product[1];
        runs[s][next[s]] = run;
        product[s] = kr_dim_mul(dims, product[s], sides[s].dims[next[s]++]);
        if (product[0] == product[1]) {
            product[0] = product[1] = 1;
            run++;
        }
    }
}

bool kr_layout_through_reshape(kr_dims *dims, kr_shape from, kr_shape to, kr_perm layout,
                               kr_perm *result)
{
    int runs[2][KR_MAX_RANK];
    if (kr_shape_is_empty(from) || kr_shape_is_empty(to) ||
        !find_runs(dims, (kr_shape[]){from, to}, runs))
        return false;

    int order[KR_MAX_RANK], count = 0, previous = -1;
    unsigned seen = 0;
    for (int i = 0; i < layout.rank; i++) {
        int axis = layout.axes[i], run = runs[0][axis];
        if (run < 0)
            continue;
        bool continues = previous >= 0 && runs[0][previous] == run && previous < axis;
        if (!continues && seen >> run & 1)
            return false;
        for (int other = 0; other < to.rank && !continues; other++)
            if (runs[1][other] == run)
                order[count++] = other;
        seen |= 1U << run;
        previous = axis;
    }

    /* Unit axes may go anywhere, so they stay where they are. */
    *result = kr_perm_identity(to.rank);
    for (int axis = 0, placed = 0; axis < to.rank && placed < count; axis++)
        if (runs[1][axis] >= 0)
            result->axes[axis] = order[placed++];
    return true;
}

static bool divides(kr_dims *dims, kr_dim divisor, kr_dim dim)
{
    return divisor != 0 && kr_dim_mod(dims, dim, divisor) == 0;
}

bool kr_common_factors(kr_dims *dims, kr_shape first, kr_shape second, kr_factors *factors)
{
    kr_shape left[] = {first, second};
    int at[2] = {0, 0};
    factors->sizes.rank = 0;
    for (;;) {
        for (int s = 0; s < 2; s++)
            while (at[s] < left[s].rank && left[s].dims[at[s]] == 1)
                at[s]++;
        if (at[0] == left[0].rank || at[1] == left[1].rank)
            return at[0] == left[0].rank && at[1] == left[1].rank;
        kr_dim a = left[0].dims[at[0]], b = left[1].dims[at[1]];
        kr_dim factor = divides(dims, a, b) ? a : b;
        if (factors->sizes.rank == KR_MAX_RANK || !divides(dims, factor, a))
            return false;
        for (int s = 0; s < 2; s++) {
            left[s].dims[at[s]] = kr_dim_floor_div(dims, left[s].dims[at[s]], factor);
            factors->owners[s][factors->sizes.rank] = at[s];
        }
        factors->sizes.dims[factors->sizes.rank++] = factor;
    }
}

kr_perm kr_permute_factors(const kr_factors *factors, int side, kr_perm perm)
{
    kr_perm result = {0};
    for (int i = 0; i < perm.rank; i++)
        for (int f = 0; f < factors->sizes.rank; f++)
            if (factors->owners[side][f] == perm.axes[i])
                result.axes[result.rank++] = f;
    return result;
}
