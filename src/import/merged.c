#include "import/merged.h"

#include <string.h>

static const char choice[] = "use_cache_branch", mask_name[] = "attention_mask";

void kr_free_merged_mask(kr_arena *arena, kr_model *model)
{
    const kr_tensor_spec *tokens = kr_spec_named(model->inputs, "input_ids");
    kr_tensor_spec *mask = (kr_tensor_spec *)kr_spec_named(model->inputs, mask_name);
    if (kr_spec_named(model->inputs, choice) && tokens && mask && tokens->rank == 2 &&
        mask->rank == 2 && tokens->symbols[1] && mask->symbols[1] &&
        strcmp(tokens->symbols[1], mask->symbols[1]) == 0)
        mask->symbols[1] = kr_axis_symbol(arena, mask_name, 1);
}

kr_import_options kr_with_cached_branch(kr_arena *arena, const kr_model *model,
                                        kr_import_options options)
{
    static const bool yes = true;
    if (!kr_spec_named(model->inputs, choice))
        return options;
    kr_freeze_options frozen = {0};
    for (int i = 0; i < options.frozen.count; i++)
        if (strcmp(options.frozen.items[i].tensor, choice) != 0)
            KR_PUSH(arena, frozen, options.frozen.items[i]);
    KR_PUSH(arena, frozen,
            ((kr_freeze_option){choice,
                                .value = kr_constant_view(arena, KR_BOOL, KR_SCALAR, &yes, NULL)}));
    options.frozen = frozen;
    return options;
}
