{#- S <- g^C S + Q' decayed, for one tile of S that stays with its workgroup across all chunks.

    Any `states` get S as each chunk is entered, but for the zeros of an absent initial state.
    With `probe` it adds up the terms of C g^(C-1) sum(S * probe). -#}
{% set place %}
d = tile % cdiv({{ D }}, {{ tile.n }}) * {{ tile.n }}
rest = tile // cdiv({{ D }}, {{ tile.n }})
n = rest % cdiv({{ N }}, {{ tile.m }}) * {{ tile.m }}
bh = rest // cdiv({{ N }}, {{ tile.m }})
chunks = cdiv(T, {{ C }})
height = min({{ N }} - n, {{ tile.m }}) {{ "if chunks + has_initial + wants_final > 1 else 0" if "terms" not in tensors }}
width = min({{ D }} - d, {{ tile.n }})
{% endset -%}
{% from "tiled/syntax.mlir" import let -%}
{% import "tiled/kernel.mlir" as k with context -%}
{% import "tiled/chunk_weights.mlir" as weights with context -%}
{% set V = k.vector -%}
{% set locate -%}
  {% call let() %}
    chunk = chunks - 1 - at if reverse == 1 else at
    length = min(T - chunk * {{ C }}, {{ C }})
  {% endcall %}
{%- endset -%}
{% call k.executable() %}
{{ k.tensor("query", "T", N) }}
{{ k.tensor("decayed", "T", D) }}
{{ weights.tensors_of(k) }}
{% for name in ("initial", "probe", "states", "final") %}{{ k.tensor(name, N, D) }}{% endfor %}
{{ k.terms_tensor() }}
{{ k.matmul("update", "query", "decayed", left_transposed=true, then=[("states", "bh * chunks + (chunks - 2 - at if reverse == 1 else at + 1)", "n", "d")]) }}

{#- Row N is past the edge, which turns a read or a write off. -#}
{% call k.hook("enter", changes=true, adds="terms" in tensors) %}
  {{ locate }}
  {{ k.load("incoming", "initial", "bh", "n + r if at < has_initial else %d" % N, "d + c") }}
  %S = arith.addf %sum, %incoming : {{ V }}
  {{ k.store("states", "bh * chunks + chunk", "n + r if at + has_initial > 0 else %d" % N, "d + c", "S") if "states" in tensors }}
  {{ weights.of_state(k, "decay", "chunk", "length") }}
  %new = arith.mulf %decay, %S : {{ V }}
  {%- if "terms" in tensors %}
  {{ k.load("probe", "probe", "bh * chunks + chunk", "n + r if chunk + has_probe > 0 else %d" % N, "d + c") }}
  {{ weights.of_state(k, "slope", "chunk", "length", slope=true) }}
  %overlap = arith.mulf %S, %probe : {{ V }}
  %term = arith.mulf %slope, %overlap : {{ V }}
  {%- endif %}
{% endcall %}

{{ k.hook("leave", into=("final", "bh", "n + r", "d + c")) }}

{% call k.each_tile() %}
  {% call let() %}
    zero = 0
    one = 1
    has_final = wants_final == 1
  {% endcall %}
  {{ k.clear("empty") }}
  {{ k.sums("last") }}, %dg = scf.for %at = %zero to %chunks step %one
      iter_args({{ k.carry("S", "empty") }}, %before = %zeros) -> ({{ k.Sums }}, {{ V }}) {
    {{ locate }}
    {{ k.apply("decayed", "S", "enter", "at") }}
    %after = arith.addf %before, %decayed_term : {{ V }}
    // The last chunk's update matters only to the final state.
    {% set t = "chunk * %d" % C -%}
    {{ k.multiply("next", "decayed", "update", ("bh", "n", t), ("bh", t, "d"), "length if at + 1 < chunks + wants_final else 0", "at") }}
    scf.yield {{ k.sums("next") }}, %after : {{ k.Sums }}, {{ V }}
  }
  scf.if %has_final {
    {{ k.apply("left", "last", "leave") }}
  }
  {{ k.store_term("dg") if "terms" in tensors }}
{% endcall %}
{% endcall %}
