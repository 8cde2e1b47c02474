#include "targets/openvino/genai/genai.h"

const kr_target kr_target_openvino_genai = {.name = "openvino-genai", .title = "OpenVINO GenAI"};

const kr_target *kr_genai_target(kr_arena *arena)
{
    kr_target *target = KR_COPY(arena, kr_target, &kr_target_openvino, 1);
    target->name = kr_target_openvino_genai.name;
    target->title = kr_target_openvino_genai.title;
    target->chats = target->takes_bare_ids = true;
    target->serialize = kr_genai_write_folder;
    return target;
}
