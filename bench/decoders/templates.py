"""Chat templates in the styles of several families, each with the Jinja that its style leans on."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Style:
    template: str | None
    stops: tuple[str, ...]  # the first is the tokenizer's eos_token
    others: tuple[str, ...] = ()
    start: str | None = None
    adds_start: bool = False  # whether the tokenizer puts it before plain text


# Its start token also opens every turn.
SMOL = Style(
    "{% if messages[0].role != 'system' %}<|im_start|>system\nBe brief.<|im_end|>\n{% endif %}"
    "{% for m in messages %}{{ '<|im_start|>' + m['role'] + '\n' + m['content'] + '<|im_end|>\n' }}"
    "{% endfor %}{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}",
    stops=("<|im_end|>",),
    start="<|im_start|>",
)

LLAMA = Style(
    r"""{{- bos_token }}
{%- if not tools is defined %}{% set tools = none %}{% endif %}
{%- if messages[0]['role'] == 'system' %}
    {%- set system = messages[0]['content'] | trim %}
    {%- set messages = messages[1:] %}
{%- else %}
    {%- set system = '' %}
{%- endif %}
{{- '<|start_header_id|>system<|end_header_id|>\n\n' }}
{%- if tools is not none %}{{ 'Environment: ipython\n' }}{% endif %}
{{- system + '<|eot_id|>' }}
{%- for m in messages %}
    {{- '<|start_header_id|>' + m['role'] + '<|end_header_id|>\n\n' }}
    {{- m['content'] | trim + '<|eot_id|>' }}
{%- endfor %}
{%- if add_generation_prompt %}
    {{- '<|start_header_id|>assistant<|end_header_id|>\n\n' }}
{%- endif %}
""",
    stops=("<|eot_id|>", "<|end_of_text|>"),
    others=("<|start_header_id|>", "<|end_header_id|>"),
    start="<|begin_of_text|>",
    adds_start=True,
)

QWEN = Style(
    r"""{%- set found = namespace(system=false) %}
{%- for m in messages[::-1] %}
    {%- if m.role == 'system' %}{% set found.system = true %}{% endif %}
{%- endfor %}
{%- if tools %}{{ tools | tojson }}{% endif %}
{%- if not found.system %}{{ '<|im_start|>system\nBe brief.<|im_end|>\n' }}{% endif %}
{%- for m in messages %}
    {%- set text = m.content if m.content is string else '' %}
    {%- if '</think>' in text %}{% set text = text.split('</think>')[-1].lstrip('\n') %}{% endif %}
    {{- '<|im_start|>' + m.role + '\n' + text + '<|im_end|>\n' }}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}
""",
    stops=("<|im_end|>", "<|endoftext|>"),
    others=("<|im_start|>",),
)

GEMMA = Style(
    """{{ bos_token }}
{%- for m in messages -%}
    {%- if (m['role'] == 'user') != (loop.index0 % 2 == 0) -%}
        {{ raise_exception('The roles must alternate') }}
    {%- endif -%}
    {{ '<start_of_turn>' + ('model' if m['role'] == 'assistant' else m['role']) + '\n' }}
    {%- if m['content'] is string -%}
        {{ m['content'] | trim }}
    {%- else -%}
        {%- for part in m['content'] -%}{{ part['text'] | trim }}{%- endfor -%}
    {%- endif -%}
    {{ '<end_of_turn>\n' }}
{%- endfor -%}
{%- if add_generation_prompt -%}{{ '<start_of_turn>model\n' }}{%- endif -%}
""",
    stops=("<eos>", "<end_of_turn>"),
    others=("<start_of_turn>",),
    start="<bos>",
    adds_start=True,
)

# It closes a finished conversation with eos_token, and never writes its start token.
PHI = Style(
    "{% for m in messages %}{{ '<|' + m['role'] + '|>\n' + m['content'] + '<|end|>\n' }}"
    "{% endfor %}{% if add_generation_prompt %}{{ '<|assistant|>\n' }}"
    "{% else %}{{ eos_token }}{% endif %}",
    stops=("<|endoftext|>", "<|end|>"),
    others=("<|system|>", "<|user|>", "<|assistant|>"),
    start="<s>",
)

BASE = Style(None, stops=("<|endoftext|>",), start="<|endoftext|>")
