{#- One token times SPAN rows of W: out[b,h,span] = sum_k x[k] W[h,k]. A tile would waste all its rows but one.
    With a bias there is one span, and the sum is activated. Without, a row is not read where x is zero. -#}
{% from "tiled/syntax.mlir" import let -%}
{% from "tiled/activation.mlir" import activate with context -%}
{% import "tiled/kernel.mlir" as k with context -%}
{% set V = k.vector -%}
{% set spans = (K + SPAN - 1) // SPAN -%}
{#- A GPU asks for several rows before it uses any, where they cannot reach into the next span. -#}
{% set few = 16 if engine_name != "cpu" and (SPAN % 16 == 0 or spans == 1) else 1 -%}
{% call k.executable() %}
{{ k.tensor("x", 1, K) }}
{{ k.tensor("weight", K, N) }}
{{ k.tensor("bias", H, N) }}
{{ k.tensor("threshold", 1, 1) }}
{% for name in ("mask", "gate") %}{{ k.tensor(name, 1, N) }}{% endfor %}
{{ k.tensor("out", spans, N) }}
{% call k.each_vector(N) %}
  {% call let() %}
    bh = line // {{ spans }}
    h = bh % {{ H }}
    span = line % {{ spans }}
    top = span * {{ SPAN }}
    bottom = min(top + {{ SPAN }}, {{ K }})
    few = {{ few }}
  {% endcall %}
  %nothing = arith.constant 0.0 : f32
  %sum = scf.for %first = %top to %bottom step %few iter_args(%sum0 = %zeros) -> {{ V }} {
    {%- for each in range(few) %}
    {{ k.load_one("x%d" % each, "x", "bh // share", 0, "first + %d" % each) }}
    %counts{{ each }} = {{ "arith.constant true" if "bias" in tensors else "arith.cmpf une, %%x%d_one, %%nothing : f32" % each }}
    {%- endfor %}
    {%- for each in range(few) %}
    {{ k.load("w%d" % each, "weight", "h", "first + %d if counts%d else %d" % (each, each, K), "column") }}
    {%- endfor %}
    {%- for each in range(few) %}
    %sum{{ each + 1 }} = vector.fma %x{{ each }}, %w{{ each }}, %sum{{ each }} : {{ V }}
    {%- endfor %}
    scf.yield %sum{{ few }} : {{ V }}
  }
  {{ activate(k, 0, "column") if "bias" in tensors }}
  {{ k.store("out", "bh", "span", "column", "new" if "bias" in tensors else "sum") }}
{% endcall %}
{% endcall %}
