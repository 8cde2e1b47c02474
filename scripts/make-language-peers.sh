#!/bin/sh
# Has Optimum export SmolLM2 from Hugging Face, and litert-torch and optimum-intel convert it,
# unless that is done.
set -eu
cd "$(dirname "$0")/.."
. scripts/digests.sh

scripts/make-corpus.sh --environment-only
scripts/make-peer.sh optimum
scripts/make-peer.sh litert-torch-hf
scripts/make-peer.sh optimum-intel
.peers/optimum-intel/bin/python -m pip uninstall --quiet --quiet --yes openvino-telemetry

model=HuggingFaceTB/SmolLM2-135M-Instruct
out=.peers/out/language-models
wanted=$(digest .peers/optimum/digest .peers/litert-torch-hf/digest .peers/optimum-intel/digest \
    bench/export_chat_litert_torch.py scripts/make-language-peers.sh)
if ! is_current $out "$wanted"; then
    rm -rf $out
    export DO_NOT_TRACK=1 HF_HUB_DISABLE_TELEMETRY=1 ORT_DISABLE_TELEMETRY=1
    .peers/optimum/bin/optimum-cli export onnx -m $model --task text-generation-with-past $out/source
    .peers/litert-torch-hf/bin/python bench/export_chat_litert_torch.py $model $out \
        dynamic_wi8_afp32 dynamic_wi4b32_afp32 dynamic_wi4c_hr_afp32
    .peers/optimum-intel/bin/optimum-cli export openvino -m $model --weight-format int8 \
        $out/optimum-intel
    echo "$wanted" >$out/digest
fi
