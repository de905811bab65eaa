{#- What the kernels for one token are written with. A workgroup takes SPAN latents of one head, and each
    latent has a row of D numbers in each weight and in rho. The engine decides how rows are shared out.

    Shared memory is an array of vectors. FIRST and SECOND are places in it for a row each, and LIVE, FACTORS,
    COS and SIN for a number from each latent. Each macro ends once all threads can read what it wrote there. -#}
{% from "tiled/syntax.mlir" import let -%}
{% from "tiled/interface.mlir" import V with context -%}
{% import "tiled/kernel.mlir" as k with context -%}
{% import "tiled/norm.mlir" as norm with context -%}
{% set norm_tensors = norm.tensors_of -%}
{% set wide, deep = (D + lanes - 1) // lanes, SPAN // lanes -%}
{% set FIRST, SECOND = 0, wide -%}
{% set LIVE, FACTORS, COS, SIN = range(2 * wide, 2 * wide + 4 * deep, deep) -%}
{% import "tiled/engines/" ~ ("cpu" if engine_name == "cpu" else "gpu") ~ "_rows.mlir" as engine with context -%}
{% set get, put = engine.get, engine.put -%}

{#- add_rows(source, matrix, top, count, factors, all, after) gives the caller's block each vector %total of a sum
    of rows, with its %slot and %column. With `factors`, a place, each row is multiplied by its number there, and
    is skipped where that is zero unless `all` holds. `after(row, column, slot)` gets each %value and %factor.
    It may overwrite SECOND. -#}
{% set add_rows = engine.add_rows -%}

{#- multiply(source, matrix, top, by, live, into) puts at `into` each row's product with the row at `by`. Where the
    number at `live` is zero, it reads nothing and the product may be anything. -#}
{% set multiply = engine.multiply -%}

{% macro each_group() -%}
{% set body = caller() -%}
{% call k.entry(threads) %}
  {{ engine.allocate() }}
  {% call let() %} exists = tile < programs {% endcall %}
  scf.if %exists {
    {{ body }}
  }
{% endcall %}
{%- endmacro %}

{#- The caller's block runs for each %slot below `count`, whose vector starts at %column. With `aside`, the last
    threads take it, while the first go on to the next macro, which must not use what it writes. -#}
{% macro each(count, aside=false) -%}
  scf.execute_region {
    {% call let() %}
      slots = {{ count }}
      stride = {{ threads }}
      first_slot = {{ "%d - thread" % (threads - 1) if aside else "thread" }}
    {% endcall %}
    scf.for %slot = %first_slot to %slots step %stride {
      {% call let() %} column = slot * {{ lanes }} {% endcall %}
      {{ caller() }}
    }
    scf.yield
  }
  {{ engine.barrier() if not aside }}
{%- endmacro %}

{#- Defines %centred: the vector at a `slot` of the row at `place`, less `mean`, and 0 past the row's end. -#}
{% macro _centred(place, slot, mean) -%}
  {{ get("stored", "%d + %s" % (place, slot)) }}
  %{{ "shifted" if D % lanes else "centred" }} = arith.subf %stored, %{{ mean }} : {{ V }}
  {%- if D % lanes %}
  {% call let() %} is_last = {{ slot }} == {{ wide - 1 }} {% endcall %}
  %inside = arith.constant dense<{{ [1.0] * (D % lanes) + [0.0] * (-D % lanes) }}> : {{ V }}
  %clipped = arith.mulf %shifted, %inside : {{ V }}
  %centred = arith.select %is_last, %clipped, %shifted : {{ V }}
  {%- endif %}
{%- endmacro %}

{#- The sum of the row at `place`, or of its squares about `mean`, over `count`. -#}
{% macro total(result, place, mean=none, count=1) -%}
  %{{ result }} = scf.execute_region -> {{ V }} {
    {%- set few = 8 if wide % 8 == 0 else 1 %}
    {% call let() %}
      zero = 0
      end = {{ wide }}
      few = {{ few }}
    {% endcall %}
    %lanes = scf.for %done = %zero to %end step %few iter_args(%sum0 = %zeros) -> {{ V }} {
      {%- for each in range(few) %}
      %sum{{ each + 1 }} = scf.execute_region -> {{ V }} {
        {%- if mean %}
        {{ _centred(place, "done + %d" % each, mean) }}
        %more = vector.fma %centred, %centred, %sum{{ each }} : {{ V }}
        {%- else %}
        {{ get("stored", "%d + done" % (place + each)) }}
        %more = arith.addf %stored, %sum{{ each }} : {{ V }}
        {%- endif %}
        scf.yield %more : {{ V }}
      }
      {%- endfor %}
      scf.yield %sum{{ few }} : {{ V }}
    }
    {{ k.across("total", "lanes") }}
    %elements = arith.constant dense<{{ count }}.0> : {{ V }}
    %average = arith.divf %total, %elements : {{ V }}
    scf.yield %average : {{ V }}
  }
{%- endmacro %}

{#- The caller's block gets %normal, vector number %own of the LayerNorm of the row at `place`. It must not write there. -#}
{% macro normalize(place) -%}
  {% set body = caller() -%}
  {% call each([wide, threads] | min) %}
    {{ total("row_mean", place, count=D) }}
    {{ norm.subtracted(k, "mean", "row_mean") }}
    {{ total("variance", place, "mean", D) }}
    {{ norm.epsilon(k, "epsilon") }}
    %padded = arith.addf %variance, %epsilon : {{ V }}
    %factor = math.rsqrt %padded : {{ V }}
    {% call let() %} all = {{ wide }} {% endcall %}
    scf.for %own = %slot to %all step %stride {
      {{ _centred(place, "own", "mean") }}
      %standard = arith.mulf %centred, %factor : {{ V }}
      {{ norm.learned(k, "normal", "standard", "own * %d" % lanes) }}
      {{ body }}
    }
  {% endcall %}
{%- endmacro %}

{#- Gives the caller's block each vector %x of LayerNorm(residual + LayerNorm(sum)), or of LayerNorm(sum) if there is no residual.
    The sum is at FIRST, and the residual is `row` of a `matrix` of `source`. The block may write at FIRST. -#}
{% macro residual_norm(source, matrix, row, has_residual) -%}
  {% set body = caller() -%}
  {% call normalize(FIRST) %}
    {{ k.load("residual", source, matrix, row, "own * %d" % lanes) }}
    %both = arith.addf %residual, %normal : {{ V }}
    {{ put("both", "%d + own" % SECOND) }}
  {% endcall %}
  {% call normalize(SECOND) %}
    {% call let() %} is_new = {{ has_residual }} {% endcall %}
    %x = arith.select %is_new, %normal, %stored : {{ V }}
    {{ body }}
  {% endcall %}
{%- endmacro %}
