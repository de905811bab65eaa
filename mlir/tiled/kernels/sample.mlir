{#- tokens = the token that each row's draw falls on, with a workgroup for each row. `ops/sampling.py` has the rules.

    Nothing is sorted. Tokens rank by their logit's `key`, an integer in the same order, and then by their id. So the
    likeliest ones end at some key and id, which bisection finds, as it does the place of the draw. Its sums are
    always added in one order, and so never fall as they take in more tokens. -#}
{% from "tiled/syntax.mlir" import let -%}
{% import "tiled/kernel.mlir" as k with context -%}
{% import "tiled/engines/workgroup.mlir" as group with context -%}
{% set V, Ids, Truths = k.vector, "vector<%dxi32>" % lanes, "vector<%dxi1>" % lanes -%}
{% set ID_BITS, LEAST_KEY = VOCABULARY.bit_length(), 2 ** 31 -%}
{% set side = [threads, 16] | min -%}
{% set Shared = group.Shared(threads + side) -%}

{% macro combine(result, how, left, right, type) -%}
  {%- if how == "max" %}
  %{{ result }}.is_left = arith.cmpf ogt, %{{ left }}, %{{ right }} : {{ type }}
  %{{ result }} = arith.select %{{ result }}.is_left, %{{ left }}, %{{ right }} : {{ Truths ~ ", " if type == V }}{{ type }}
  {%- else %}
  %{{ result }} = arith.addf %{{ left }}, %{{ right }} : {{ type }}
  {%- endif %}
{%- endmacro %}

{#- Combines %<result>.0 to %<result>.<count - 1>. -#}
{% macro fold(result, how, count, type) -%}
  {%- for each in range(1, count) %}
  {{ combine(result if loop.last else "%s.upto%d" % (result, each), how, result ~ (".0" if loop.first else ".upto%d" % (each - 1)), "%s.%d" % (result, each), type) }}
  {%- endfor %}
{%- endmacro %}

{% macro fold_shared(result, how, first, count, pitch) -%}
  {%- for each in range(count) %}
  {% call let() %} {{ result }}_from{{ each }} = {{ first }} + {{ each * pitch }} {% endcall %}
  %{{ result }}.{{ each }} = memref.load %shared[%{{ result }}_from{{ each }}] : {{ Shared }}
  {%- endfor %}
  {{ fold(result, how, count, V) }}
{%- endmacro %}

{#- Gives every thread the "sum" or the "max" of the %term that the caller's block makes of each vector of %logits,
    which has their %bits and %ids too. -#}
{% macro over_the_row(result, how) -%}
%{{ result }} = scf.execute_region -> f32 {
  %neutral = arith.constant dense<{{ "0xFF7FFFFF" if how == "max" else 0.0 }}> : {{ V }}
  %lane = arith.constant dense<{{ range(lanes) | list }}> : {{ Ids }}
  {% call let() %}
    begin = thread * {{ lanes }}
    end = {{ VOCABULARY }}
    stride = {{ threads * lanes * batch }}
  {% endcall %}
  %own = scf.for %first = %begin to %end step %stride iter_args(%turn.0 = %neutral) -> {{ V }} {
    {%- for each in range(batch) %}
    %turn.{{ each + 1 }} = scf.execute_region -> {{ V }} {
      {% call let() %} column = first + {{ each * threads * lanes }} {% endcall %}
      {{ k.load("logits", "logits", "tile", 0, "column") }}
      %bits = arith.bitcast %logits : {{ V }} to {{ Ids }}
      %column_i32 = arith.index_castui %column : index to i32
      %columns = vector.broadcast %column_i32 : i32 to {{ Ids }}
      {% call let(Ids) %}
        ids = columns + lane
        inside = ids < {{ VOCABULARY }}
      {% endcall %}
      {{ caller() }}
      %counted = arith.select %inside, %term, %neutral : {{ Truths }}, {{ V }}
      scf.yield %counted : {{ V }}
    }
    {%- endfor %}
    {{ fold("turn", how, batch + 1, V) }}
    scf.yield %turn : {{ V }}
  }
  {%- if threads > 1 %}
  memref.store %own, %shared[%thread] : {{ Shared }}
  {{ group.barrier() }}
  {% call let() %}
    leads = thread < {{ side }}
    place = thread + {{ threads }}
  {% endcall %}
  scf.if %leads {
    {{ fold_shared("some", how, "thread", threads // side, side) }}
    memref.store %some, %shared[%place] : {{ Shared }}
  }
  {{ group.barrier() }}
  {{ fold_shared("all", how, threads, side, 1) }}
  {%- endif %}
  {%- for lane in range(lanes) %}
  %whole.{{ lane }} = vector.extract %{{ "all" if threads > 1 else "own" }}[{{ lane }}] : f32 from {{ V }}
  {%- endfor %}
  {{ fold("whole", how, lanes, "f32") }}
  scf.yield %whole : f32
}
{%- endmacro %}

{#- The odds, or the count, of the tokens that rank no lower than `key` and `id`. With `below`, of those below that id
    which min_p leaves. -#}
{% macro mass(result, key, id, counts=false, below=none) -%}
{% call over_the_row(result, "sum") %}
  {%- for name, given in (("last_key", key), ("last_id", id), ("end_id", below)) if given %}
  %{{ name }} = vector.broadcast %{{ given }} : i32 to {{ Ids }}
  {%- endfor %}
  {%- if not counts %}
  %distance = arith.subf %logits, %top : {{ V }}
  %is_near = arith.cmpf oge, %distance, %furthest : {{ V }}
  %exponent = arith.divf %distance, %divisor : {{ V }}
  %power = math.exp %exponent : {{ V }}
  %odds = arith.select %is_near, %power, %zeros : {{ Truths }}, {{ V }}
  %is_likely = arith.cmpf oge, %odds, %min_p : {{ V }}
  {%- endif %}
  {% call let(Ids) %}
    key = bits if bits >= 0 else 0 - (bits & 0x7FFFFFFF)
    kept = (key > last_key or key == last_key and ids <= last_id){{ " and ids < end_id and is_likely" if below }}
  {% endcall %}
  %term = arith.select %kept, %{{ "ones" if counts else "odds" }}, %zeros : {{ Truths }}, {{ V }}
{% endcall %}
{%- endmacro %}

{#- The largest number from `least` on, of so many bits, for which the caller's %found is in this relation to %goal. -#}
{% macro bisect(result, least, bits, relation) -%}
%{{ result }} = scf.execute_region -> i32 {
  {% call let("i32") %}
    lowest = {{ least }}
    first_bit = 0
    all_bits = {{ bits }}
    one_bit = 1
  {% endcall %}
  %largest = scf.for %bit = %first_bit to %all_bits step %one_bit iter_args(%known = %lowest) -> i32 : i32 {
    {% call let("i32") %} tried = known + (1 << {{ bits - 1 }} - bit) {% endcall %}
    {{ caller() }}
    %holds = arith.cmpf {{ relation }}, %found, %goal : f32
    %next = arith.select %holds, %tried, %known : i32
    scf.yield %next : i32
  }
  scf.yield %largest : i32
}
{%- endmacro %}

{#- Where `setting` is below `all`, moves the end of the kept tokens to the first that brings their mass to %wanted. -#}
{% macro cut(result, before, setting, all, counts) -%}
%{{ result }}_all = arith.constant {{ all }}.0 : f32
%{{ result }}_cuts = arith.cmpf olt, %{{ setting }}_one, %{{ result }}_all : f32
%{{ result }}_key, %{{ result }}_id = scf.if %{{ result }}_cuts -> (i32, i32) {
  {{ caller() }}
  {{ combine("goal", "max", "wanted", "one", "f32") }}
  {% call bisect("new_key", LEAST_KEY, 32, "oge") %}{{ mass("found", "tried", "every_id", counts) }}{% endcall %}
  {% call bisect("new_id", 0, ID_BITS, "olt") %}
    {% call let("i32") %} earlier = tried - 1 {% endcall %}
    {{ mass("found", "new_key", "earlier", counts) }}
  {% endcall %}
  scf.yield %new_key, %new_id : i32, i32
} else {
  scf.yield %{{ before }}_key, %{{ before }}_id : i32, i32
}
{%- endmacro -%}

{% call k.executable() %}
{{ k.tensor("logits", 1, VOCABULARY) }}
{{ k.tensor("settings", 1, 5) }}
{{ k.tensor("tokens", 1, 1) }}
{% call k.entry(threads) %}
  {% if threads > 1 %}%shared = memref.alloc() : {{ Shared }}{% endif %}
  {% call let() %} exists = tile < programs {% endcall %}
  scf.if %exists {
    {%- for name in ("temperature", "top_k", "top_p", "min_p", "draw") %}
    {{ k.load_one(name, "settings", "tile", 0, loop.index0) }}
    {%- endfor %}
    {%- for name, number in (("ones", 1.0), ("least_exponent", -87.0), ("least_divisor", "1.0e-30")) %}
    %{{ name }} = arith.constant dense<{{ number }}> : {{ V }}
    {%- endfor %}
    %one = arith.constant 1.0 : f32
    %furthest = arith.mulf %temperature, %least_exponent : {{ V }}
    {{ combine("divisor", "max", "temperature", "least_divisor", V) }}
    {% call let("i32") %}
      every_key = {{ LEAST_KEY }}
      every_id = {{ VOCABULARY }}
    {% endcall %}

    {% call over_the_row("faults", "sum") %}
      {% call let(Ids) %} is_finite = bits & 0x7F800000 != 0x7F800000 {% endcall %}
      %term = arith.select %is_finite, %zeros, %ones : {{ Truths }}, {{ V }}
    {% endcall %}
    {% call over_the_row("best", "max") %}%term = arith.addf %logits, %zeros : {{ V }}{% endcall %}
    %top = vector.broadcast %best : f32 to {{ V }}

    {% call cut("few", "every", "top_k", VOCABULARY, true) %}%wanted = math.floor %top_k_one : f32{% endcall %}
    {% call cut("nucleus", "few", "top_p", 1, false) %}
      {{ mass("among_few", "few_key", "few_id") }}
      %wanted = arith.mulf %top_p_one, %among_few : f32
    {% endcall %}

    {{ mass("total", "nucleus_key", "nucleus_id", below="every_id") }}
    %goal = arith.mulf %draw_one, %total : f32
    {% call bisect("drawn", 0, ID_BITS, "ole") %}{{ mass("found", "nucleus_key", "nucleus_id", below="tried") }}{% endcall %}
    %is_sound = arith.cmpf olt, %faults, %one : f32
    {% call let("i32") %} token = min(drawn, {{ VOCABULARY - 1 }}) if is_sound else 0 - 1 {% endcall %}
    %token_bits = vector.broadcast %token : i32 to {{ Ids }}
    %tokens = arith.bitcast %token_bits : {{ Ids }} to {{ V }}
    {{ k.store("tokens", "tile", "thread", 0, "tokens") }}
  }
{% endcall %}
{% endcall %}
