{#- S <- factors[h,i] S + updates[b,h,i]: the S before each i, and the S after the last. The factors are H or B * H `series`.
    Only `codegen` uses it. With symbolic sizes IREE cannot lower the loop that lax.scan makes. -#}
{% from "tiled/syntax.mlir" import let -%}
{% import "tiled/kernel.mlir" as k with context -%}
{% set V = k.vector -%}
{% call k.executable() %}
{{ k.tensor("factors", "count", 1) }}
{% for name in ("updates", "start", "states", "last") %}{{ k.tensor(name, N, D) }}{% endfor %}
{% call k.each_vector(D) %}
  {% call let() %}
    bh = line // {{ N }}
    n = line % {{ N }}
    zero = 0
    one = 1
  {% endcall %}
  {{ k.load("start", "start", "bh", "n", "column") }}
  %last = scf.for %entered = %zero to %count step %one iter_args(%S = %start) -> {{ V }} {
    {% call let() %} i = count - 1 - entered if reverse == 1 else entered {% endcall %}
    {{ k.store("states", "bh * count + i", "n", "column", "S") }}
    {{ k.load_one("factor", "factors", "bh % series", "i", 0) }}
    {{ k.load("update", "updates", "bh * count + i", "n", "column") }}
    %next = vector.fma %factor, %S, %update : {{ V }}
    scf.yield %next : {{ V }}
  }
  {{ k.store("last", "bh", "n", "column", "last") }}
{% endcall %}
{% endcall %}
