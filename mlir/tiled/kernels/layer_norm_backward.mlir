{#- The VJP of LayerNorm. For c = x - mean(x) and r = 1 / sqrt(mean(c c) + eps), and with gamma in the grad:
        out = r (grad - mean(grad) - c r r mean(grad c))
    RMSNorm subtracts neither mean(x) nor mean(grad).
    Without an `out`, a thread takes a row and finds its four `numbers`. With one, it takes a vector. -#}
{% from "tiled/syntax.mlir" import let -%}
{% import "tiled/kernel.mlir" as k with context -%}
{% import "tiled/norm.mlir" as norm with context -%}
{% set V, numbers = k.vector, ("mean", "level", "slope", "r") -%}

{#- Defines %grad, and %c as x less `mean`. Both are 0 past the row's end. -#}
{% macro take(mean) -%}
  {{ k.load("x", "x", "line", 0, "at") }}
  {{ k.load("given", "grad", "line", 0, "at") }}
  {{ norm.learned(k, "grad", "given", "at", shifted=false) }}
  %shifted = arith.subf %x, %{{ mean }} : {{ V }}
  %inside = arith.constant dense<{{ [1.0] * (D % lanes) + [0.0] * (lanes - D % lanes) }}> : {{ V }}
  %clipped = arith.mulf %shifted, %inside : {{ V }}
  {% call let() %} crosses = at + {{ lanes }} > {{ D }} {% endcall %}
  %c = arith.select %crosses, %clipped, %shifted : {{ V }}
{%- endmacro %}

{#- Defines the two `results`: the means of c and of grad, each times `factor`. -#}
{% macro means(results, mean, factor) -%}
  %{{ results[0] }}_lanes, %{{ results[1] }}_lanes = scf.for %at = %column to %end step %step
      iter_args(%of_c = %zeros, %of_grad = %zeros) -> ({{ V }}, {{ V }}) {
    {{ take(mean) }}
    %more_c = vector.fma %c, %{{ factor }}, %of_c : {{ V }}
    %more_grad = vector.fma %grad, %{{ factor }}, %of_grad : {{ V }}
    scf.yield %more_c, %more_grad : {{ V }}, {{ V }}
  }
  {%- for name in results %}
  {{ k.across(name ~ "_total", name ~ "_lanes") }}
  %{{ name }} = arith.divf %{{ name }}_total, %elements : {{ V }}
  {%- endfor %}
{%- endmacro %}

{% call k.executable() %}
{% for name in ("x", "grad", "out") %}{{ k.tensor(name, 1, D) }}{% endfor %}
{{ k.tensor("numbers", 4, 1) }}
{{ norm.tensors_of(k) }}
{% if "out" in tensors -%}
{% call k.each_vector(D) %}
  {% for name in numbers %}{{ k.load_one(name, "numbers", "line", loop.index0, 0) }}{% endfor %}
  {% call let() %} at = column {% endcall %}
  {{ take("mean") }}
  %fitted = vector.fma %c, %slope, %level : {{ V }}
  %left = arith.subf %grad, %fitted : {{ V }}
  %new = arith.mulf %left, %r : {{ V }}
  {{ k.store("out", "line", 0, "column", "new") }}
{% endcall %}
{%- else -%}
{% call k.each_vector(1) %}
  {% call let() %}
    end = {{ D }}
    step = {{ lanes }}
  {% endcall %}
  %ones = arith.constant dense<1.0> : {{ V }}
  %elements = arith.constant dense<{{ D }}.0> : {{ V }}
  {{ means(("row_mean", "grad_mean"), "zeros", "ones") }}
  {{ norm.subtracted(k, "mean", "row_mean") }}
  {{ norm.subtracted(k, "level", "grad_mean") }}
  {{ means(("variance", "along"), "mean", "c") }}
  {{ norm.epsilon(k, "epsilon") }}
  %padded = arith.addf %variance, %epsilon : {{ V }}
  %r = math.rsqrt %padded : {{ V }}
  %slope = arith.divf %along, %padded : {{ V }}
  {%- for name in numbers %}
  scf.execute_region {
    {{ k.store("numbers", "line", loop.index0, 0, name) }}
    scf.yield
  }
  {%- endfor %}
{% endcall %}
{%- endif %}
{% endcall %}
