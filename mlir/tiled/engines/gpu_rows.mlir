{#- Rows on any GPU. A thread takes rows in fours, and asks for several before it uses any. It is given a row
    past the matrix's end in place of one that does not count, which reads nothing. -#}
{% from "tiled/syntax.mlir" import let, named, repeated, carried, transpose -%}
{% from "tiled/interface.mlir" import V with context -%}
{% import "tiled/engines/gpu_tensors.mlir" as access with context -%}
{% import "tiled/engines/workgroup.mlir" as group with context -%}
{% set barrier, Bits, nowhere = group.barrier, "vector<4xi32>", 2 ** 30 -%}
{% set wide, deep = (D + 3) // 4, SPAN // 4 -%}
{% set spare = 2 * wide + 4 * deep -%}
{#- How many threads lie along a row: for sums of rows, and for the products of rows. -#}
{% set along = [2 ** (wide - 1).bit_length(), threads] | min -%}
{% set few = [along, 16] | min -%}
{% set Shared = group.Shared(spare + [threads, few * (deep + 1)] | max) -%}

{% macro allocate() %}%shared = memref.alloc() : {{ Shared }}{% endmacro %}

{% macro put(value, slot) -%}
  {% call let() %} {{ value }}_to = {{ slot }} {% endcall %}
  memref.store %{{ value }}, %shared[%{{ value }}_to] : {{ Shared }}
{%- endmacro %}

{% macro get(value, slot) -%}
  {% call let() %} {{ value }}_from = {{ slot }} {% endcall %}
  %{{ value }} = memref.load %shared[%{{ value }}_from] : {{ Shared }}
{%- endmacro %}

{#- Defines %<name>_0 to %<name>_3: whether each lane of a vector is anything but zero. A NaN is. -#}
{% macro _counts(name, vector) -%}
  %{{ name }}_bits = arith.bitcast %{{ vector }} : {{ V }} to {{ Bits }}
  {%- for lane in range(4) %}
  %{{ name }}_word{{ lane }} = vector.extract %{{ name }}_bits[{{ lane }}] : i32 from {{ Bits }}
  {% call let("i32") %} {{ name }}_{{ lane }} = {{ name }}_word{{ lane }} << 1 != 0 {% endcall %}
  {%- endfor %}
{%- endmacro %}

{% macro _fetch(result, source, row, column) -%}
  %{{ result }} = func.call @{{ source }}.words4(%matrix, %{{ row }}, %{{ column }}) : (index, index, index) -> {{ access.Words(source) }}
{%- endmacro %}

{% macro _decode(result, source, words) -%}
  %{{ result }} = func.call @{{ source }}.decode(%{{ words }}) : ({{ access.Words(source) }}) -> {{ V }}
{%- endmacro %}

{#- The sum of `count` vectors in shared memory, from `first` in steps of `pitch`. -#}
{% macro _add(result, first, count, pitch) -%}
  {%- for each in range(count) %}
  {{ get("term%d" % each, "%s + %d" % (first, each * pitch)) }}
  %{{ result if loop.last else "upto%d" % each }} = arith.addf %term{{ each }}, %{{ "zeros" if loop.first else "upto%d" % (each - 1) }} : {{ V }}
  {%- endfor %}
{%- endmacro %}

{% macro add_rows(source, matrix, top, count, factors=none, all="0 == 1", after=none) -%}
{% set down = threads // along -%}
{% set fours = [batch // 4, (deep + down - 1) // down] | min -%}
scf.execute_region {
  {% call let() %}
    matrix = {{ matrix }}
    rows = {{ count }}
    quads = cdiv(rows, 4)
    group = thread // {{ along }}
    zero = 0
    end = {{ wide }}
    along = {{ along }}
    stride = {{ down * fours }}
  {% endcall %}
  scf.for %panel = %zero to %end step %along {
    {% call let() %}
      slot = panel + thread % along
      column = slot * 4
    {% endcall %}
    %own = scf.for %quad = %group to %quads step %stride iter_args(%sum0 = %zeros) -> {{ V }} {
      {%- for four in range(fours) %}
      {%- if factors is not none %}
      {{ get("four%d" % four, "%d + min(quad + %d, %d)" % (factors, four * down, deep - 1)) }}
      {{ _counts("counts%d" % four, "four%d" % four) }}
      {%- endif %}
      {%- for lane in range(4) %}{% set each = 4 * four + lane %}
      {% call let() %}
        offset{{ each }} = (quad + {{ four * down }}) * 4 + {{ lane }}
        wanted{{ each }} = offset{{ each }} < rows and slot < end{{ " and (%s or counts%d_%d)" % (all, four, lane) if factors is not none }}
        row{{ each }} = {{ top }} + offset{{ each }} if wanted{{ each }} else {{ nowhere }}
      {% endcall %}
      {{ _fetch("words%d" % each, source, "row%d" % each, "column") }}
      {%- endfor %}
      {%- endfor %}
      {%- for each in range(4 * fours) %}
      %sum{{ each + 1 }} = scf.execute_region -> {{ V }} {
        {{ _decode("value", source, "words%d" % each) }}
        {%- if factors is none %}
        %more = arith.addf %value, %sum{{ each }} : {{ V }}
        {%- else %}
        %factor = vector.shuffle %four{{ each // 4 }}, %four{{ each // 4 }} {{ [each % 4] * 4 }} : {{ V }}, {{ V }}
        %more = vector.fma %factor, %value, %sum{{ each }} : {{ V }}
        {{ after("row%d" % each, "column", "min(slot, %d)" % (wide - 1)) if after }}
        {%- endif %}
        scf.yield %more : {{ V }}
      }
      {%- endfor %}
      scf.yield %sum{{ 4 * fours }} : {{ V }}
    }
    {{ put("own", "%d + thread" % spare) }}
    {{ barrier() }}
    {% call let() %} ends = group == 0 and slot < end {% endcall %}
    scf.if %ends {
      {{ _add("total", "%d + thread" % spare, down, along) }}
      {{ caller() }}
    }
    {{ barrier() }}
  }
  scf.yield
}
{%- endmacro %}

{% macro multiply(source, matrix, top, by, live, into) -%}
{% set steps = [batch // 4 * (1 if tensors[source].element == "f32" else 2), (wide + few - 1) // few] | min -%}
scf.execute_region {
  {% call let() %}
    matrix = {{ matrix }}
    group = thread // {{ few }}
    lane = thread % {{ few }}
    quads = {{ deep }}
    groups = {{ threads // few }}
    end = {{ wide }}
    stride = {{ few * steps }}
    all = {{ threads }}
  {% endcall %}
  scf.for %quad = %group to %quads step %groups {
    {{ get("live", "%d + quad" % live) }}
    {{ _counts("counts", "live") }}
    {%- for row in range(4) %}
    {% call let() %} row{{ row }} = {{ top }} + quad * 4 + {{ row }} if counts_{{ row }} else {{ nowhere }} {% endcall %}
    {%- endfor %}
    {{ named("own", 4, ".") }} = scf.for %slot = %lane to %end step %stride
        iter_args({% for row in range(4) %}%sum0.{{ row }} = %zeros{{ ", " if not loop.last }}{% endfor %}) -> ({{ repeated(V, 4) }}) {
      {%- for step in range(steps) %}
      {% call let() %} column{{ step }} = (slot + {{ step * few }}) * 4 {% endcall %}
      {%- for row in range(4) %}
      {{ _fetch("words%d.%d" % (step, row), source, "row%d" % row, "column%d" % step) }}
      {%- endfor %}
      {%- endfor %}
      {%- for step in range(steps) %}
      {{ get("x%d" % step, "%d + min(slot + %d, %d)" % (by, step * few, wide - 1)) }}
      {%- for row in range(4) %}
      {{ _decode("w%d.%d" % (step, row), source, "words%d.%d" % (step, row)) }}
      %sum{{ step + 1 }}.{{ row }} = vector.fma %w{{ step }}.{{ row }}, %x{{ step }}, %sum{{ step }}.{{ row }} : {{ V }}
      {%- endfor %}
      {%- endfor %}
      scf.yield {{ named("sum%d" % steps, 4, ".") }} : {{ repeated(V, 4) }}
    }
    {{ transpose("transposed", "own", 4, V) }}
    %left = arith.addf %transposed.0, %transposed.1 : {{ V }}
    %right = arith.addf %transposed.2, %transposed.3 : {{ V }}
    %four = arith.addf %left, %right : {{ V }}
    {{ put("four", "%d + lane * %d + quad" % (spare, deep + 1)) }}
  }
  {{ barrier() }}
  scf.for %quad = %thread to %quads step %all {
    {{ _add("total", "%d + quad" % spare, few, deep + 1) }}
    {{ put("total", "%d + quad" % into) }}
  }
  {{ barrier() }}
  scf.yield
}
{%- endmacro %}
