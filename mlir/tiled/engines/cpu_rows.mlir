{#- Rows on one CPU core. It lists the rows that count, takes them a few together, and asks for each a few rows ahead.
    The loop along a row stays a loop, of `batch` vectors at a time: V8 would spill a whole row's loads. -#}
{% from "tiled/syntax.mlir" import let, named, repeated -%}
{% from "tiled/interface.mlir" import V with context -%}
{% import "tiled/kernel.mlir" as k with context -%}
{% set wide = (D + lanes - 1) // lanes -%}
{% set along = namespace(step=1) -%}
{% for step in range(1, batch + 1) if wide % step == 0 %}{% set along.step = step %}{% endfor -%}
{#- The most rows that it asks ahead, and how many it takes together. -#}
{% set FURTHEST, TOGETHER = 32, 4 -%}
{#- The place that `rows.mlir` calls SECOND. -#}
{% set SUMS = wide -%}
{% set Shared, List = "memref<%dxf32>" % (2 * wide * lanes + 4 * SPAN), "memref<%dxi32>" % (SPAN + FURTHEST + TOGETHER) -%}

{% macro allocate() -%}
  %shared = memref.alloca() alignment = 64 : {{ Shared }}
  %list = memref.alloca() : {{ List }}
{%- endmacro %}

{% macro barrier() %}{% endmacro %}

{% macro put(value, slot) -%}
  {% call let() %} {{ value }}_to = ({{ slot }}) * {{ lanes }} {% endcall %}
  vector.store %{{ value }}, %shared[%{{ value }}_to] : {{ Shared }}, {{ V }}
{%- endmacro %}

{% macro get(value, slot) -%}
  {% call let() %} {{ value }}_from = ({{ slot }}) * {{ lanes }} {% endcall %}
  %{{ value }} = vector.load %shared[%{{ value }}_from] : {{ Shared }}, {{ V }}
{%- endmacro %}

{#- Defines %listed, and fills that much of %list with the rows whose number at `place` is not zero.
    The last of them repeats, so that a loop may read past the end. -#}
{% macro _list(place, count, all) -%}
  {%- set word = [SPAN, 64] | min %}
  {%- set Numbers, Flags, Word = "vector<%dxf32>" % word, "vector<%dxi1>" % word, "i%d" % word %}
  {% call let() %}
    rows = {{ count }}
    word = {{ word }}
    takes_all = {{ all }}
  {% endcall %}
  %listed = scf.for %offset = %zero to %rows step %word iter_args(%earlier = %zero) -> index {
    {% call let() %}
      at = {{ place * lanes }} + offset
      left = rows - offset
    {% endcall %}
    %numbers = vector.load %shared[%at] : {{ Shared }}, {{ Numbers }}
    %nothing = arith.constant dense<0.0> : {{ Numbers }}
    %not_zero = arith.cmpf une, %numbers, %nothing : {{ Numbers }}
    %inside = vector.create_mask %left : {{ Flags }}
    %sparse = arith.andi %not_zero, %inside : {{ Flags }}
    %counts = arith.select %takes_all, %inside, %sparse : {{ Flags }}
    %packed = vector.bitcast %counts : {{ Flags }} to vector<1x{{ Word }}>
    %flags = vector.extract %packed[0] : {{ Word }} from vector<1x{{ Word }}>
    %end_of:2 = scf.while (%bits = %flags, %found = %earlier) : ({{ Word }}, index) -> ({{ Word }}, index) {
      {% call let(Word) %} goes_on = bits != 0 {% endcall %}
      scf.condition(%goes_on) %bits, %found : {{ Word }}, index
    } do {
    ^next(%waiting: {{ Word }}, %filled: index):
      %lowest = math.cttz %waiting : {{ Word }}
      %bit = arith.index_castui %lowest : {{ Word }} to index
      {% call let(Word) %} others = waiting & waiting - 1 {% endcall %}
      {% call let() %}
        found_row = offset + bit
        more = filled + 1
      {% endcall %}
      %narrow = arith.index_castui %found_row : index to i32
      memref.store %narrow, %list[%filled] : {{ List }}
      scf.yield %others, %more : {{ Word }}, index
    }
    scf.yield %end_of#1 : index
  }
  {% call let() %} has_any = listed > 0 {% endcall %}
  scf.if %has_any {
    {%- set Padding = "vector<%dxi32>" % (FURTHEST + TOGETHER) %}
    {% call let() %} last = listed - 1 {% endcall %}
    %last_row = memref.load %list[%last] : {{ List }}
    %padding = vector.broadcast %last_row : i32 to {{ Padding }}
    vector.store %padding, %list[%listed] : {{ List }}, {{ Padding }}
  }
{%- endmacro %}

{% macro _listed(result, turn) -%}
  %{{ result }}_i32 = memref.load %list[%{{ turn }}] : {{ List }}
  %{{ result }} = arith.index_castui %{{ result }}_i32 : i32 to index
{%- endmacro %}

{#- Defines %offset<i> for `count` places of the list from %turn, and asks for as many later rows. -#}
{% macro _take(source, top, count) -%}
  {%- set line = 64 // {"f32": 4, "i8": 1}.get(tensors[source].element, 2) %}
  {%- for each in range(count) %}
  %offset{{ each }} = scf.execute_region -> index {
    {% call let() %}
      own = turn + {{ each }}
      soon = own + {{ [[ahead * line // D, TOGETHER] | max, FURTHEST] | min }}
    {% endcall %}
    {{ _listed("taken", "own") }}
    {%- if ahead %}
    {{ _listed("later", "soon") }}
    {% call let() %} later_row = {{ top }} + later {% endcall %}
    {%- for column in range(0, [D, 16 * line] | min, line) %}
    {% call let() %} ask{{ column }} = {{ column }} {% endcall %}
    func.call @{{ source }}.prefetch_near(%matrix, %later_row, %ask{{ column }}) : (index, index, index) -> ()
    {%- endfor %}
    {%- endif %}
    scf.yield %taken : index
  }
  {%- endfor %}
{%- endmacro %}

{% macro _start(matrix) -%}
  {% call let() %}
    matrix = {{ matrix }}
    zero = 0
    one = 1
    vectors = {{ wide }}
    stride_along = {{ along.step }}
    together = {{ TOGETHER }}
  {% endcall %}
{%- endmacro %}

{#- Adds `count` rows from place %turn to the sums. -#}
{% macro _add(source, top, count, factors, after) -%}
  {{ _take(source, top, count) if factors is not none }}
  {%- for each in range(count) %}
  {%- if factors is none %}
  {% call let() %} row{{ each }} = {{ top }} + turn + {{ each }} {% endcall %}
  %factor{{ each }} = arith.constant dense<1.0> : {{ V }}
  {%- else %}
  {% call let() %}
    row{{ each }} = min({{ top }} + offset{{ each }}, {{ N - 1 }})
    at{{ each }} = {{ factors * lanes }} + offset{{ each }}
  {% endcall %}
  %number{{ each }} = memref.load %shared[%at{{ each }}] : {{ Shared }}
  %factor{{ each }} = vector.broadcast %number{{ each }} : f32 to {{ V }}
  {%- endif %}
  {%- endfor %}
  scf.for %first = %zero to %vectors step %stride_along {
    {%- for vector in range(along.step) %}
    scf.execute_region {
      {% call let() %}
        slot = first + {{ vector }}
        column = slot * {{ lanes }}
      {% endcall %}
      {{ get("sum0", "%d + slot" % SUMS) }}
      {%- for each in range(count) %}
      {{ k.load("value%d" % each, source, "matrix", "row%d" % each, "column") }}
      %sum{{ each + 1 }} = vector.fma %factor{{ each }}, %value{{ each }}, %sum{{ each }} : {{ V }}
      {%- endfor %}
      {{ put("sum%d" % count, "%d + slot" % SUMS) }}
      {%- for each in range(count) if after %}
      scf.execute_region {
        %value = vector.broadcast %value{{ each }} : {{ V }} to {{ V }}
        %factor = vector.broadcast %factor{{ each }} : {{ V }} to {{ V }}
        {{ after("row%d" % each, "column", "slot") }}
        scf.yield
      }
      {%- endfor %}
      scf.yield
    }
    {%- endfor %}
  }
{%- endmacro %}

{% macro add_rows(source, matrix, top, count, factors=none, all="0 == 1", after=none) -%}
{% set body = caller() -%}
scf.execute_region {
  {{ _start(matrix) }}
  {%- if factors is none %}
  {% call let() %} listed = {{ count }} {% endcall %}
  {%- else %}
  {{ _list(factors, count, all) }}
  {%- endif %}
  scf.for %slot = %zero to %vectors step %one {
    {{ put("zeros", "%d + slot" % SUMS) }}
  }
  {% call let() %} grouped = listed - listed % together {% endcall %}
  scf.for %turn = %zero to %grouped step %together {
    {{ _add(source, top, TOGETHER, factors, after) }}
  }
  scf.for %turn = %grouped to %listed step %one {
    {{ _add(source, top, 1, factors, after) }}
  }
  scf.for %slot = %zero to %vectors step %one {
    {% call let() %} column = slot * {{ lanes }} {% endcall %}
    {{ get("total", "%d + slot" % SUMS) }}
    {{ body }}
  }
  scf.yield
}
{%- endmacro %}

{#- Defines %totals, whose first lanes are the sums of the lanes of each of the `vectors`. -#}
{% macro _totals(vectors, width=lanes) -%}
  {%- set half, folded = width // 2, [] %}
  {%- for pair in vectors | batch(2) %}
  {%- set name = "totals" if half == 1 else "fold%d_%d" % (half, loop.index) %}
  {%- for side in range(2) %}
  %{{ name }}.{{ side }} = vector.shuffle %{{ pair[0] }}, %{{ pair[-1] }} [
    {%- for lane in range(lanes) %}{{ (lane // half * 2 + side) * half + lane % half }}{{ ", " if not loop.last }}{% endfor %}] : {{ V }}, {{ V }}
  {%- endfor %}
  %{{ name }} = arith.addf %{{ name }}.0, %{{ name }}.1 : {{ V }}{{ folded.append(name) or "" }}
  {%- endfor %}
  {{ _totals(folded, half) if half > 1 }}
{%- endmacro %}

{% macro multiply(source, matrix, top, by, live, into) -%}
scf.execute_region {
  {{ _start(matrix) }}
  {{ _list(live, SPAN, "0 == 1") }}
  scf.for %turn = %zero to %listed step %together {
    {{ _take(source, top, TOGETHER) }}
    {%- for row in range(TOGETHER) %}
    {% call let() %}
      at{{ row }} = {{ into * lanes }} + offset{{ row }}
      row{{ row }} = min({{ top }} + offset{{ row }}, {{ N - 1 }})
    {% endcall %}
    {%- endfor %}
    {{ named("sums", TOGETHER, ".") }} = scf.for %first = %zero to %vectors step %stride_along
        iter_args({% for row in range(TOGETHER) %}%sum0.{{ row }} = %zeros{{ ", " if not loop.last }}{% endfor %}) -> ({{ repeated(V, TOGETHER) }}) {
      {%- for each in range(along.step) %}
      {{ get("x%d" % each, "%d + first" % (by + each)) }}
      {%- for row in range(TOGETHER) %}
      {{ k.load("w%d_%d" % (each, row), source, "matrix", "row%d" % row, "(first + %d) * %d" % (each, lanes)) }}
      %sum{{ each + 1 }}.{{ row }} = vector.fma %w{{ each }}_{{ row }}, %x{{ each }}, %sum{{ each }}.{{ row }} : {{ V }}
      {%- endfor %}
      {%- endfor %}
      scf.yield {{ named("sum%d" % along.step, TOGETHER, ".") }} : {{ repeated(V, TOGETHER) }}
    }
    {{ _totals(named("sums", TOGETHER, ".").replace("%", "").split(", ")) }}
    {%- for row in range(TOGETHER) %}
    %product{{ row }} = vector.extract %totals[{{ row }}] : f32 from {{ V }}
    memref.store %product{{ row }}, %shared[%at{{ row }}] : {{ Shared }}
    {%- endfor %}
  }
  scf.yield
}
{%- endmacro %}
