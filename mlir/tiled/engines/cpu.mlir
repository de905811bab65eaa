{#- Matmuls in f32 on one CPU core.

    The tile of sums lies on the stack. For each step of K both operands are copied beside it, as f32, and the
    right one in panels of `across` vectors. The innermost loop keeps `rows` x `across` vectors in registers.
    Nothing is carried in SSA values, so the group of sums is one placeholder. -#}
{% from "tiled/syntax.mlir" import let, arguments, named, repeated, carried, declared, transpose -%}
{% from "tiled/interface.mlir" import V, sizes with context -%}
{% from "tiled/engines/cpu_tensors.mlir" import tensor as cpu_tensor with context -%}
{% set tensor = cpu_tensor -%}
{% set threads, count, Sum = 1, 1, "i1" -%}
{% set panel, block = tile.across * lanes, tile.rows * tile.across -%}
{% set tall = (tile.m + tile.rows - 1) // tile.rows * tile.rows -%}
{#- A spare vector in each row keeps the left operand's rows out of each other's cache sets. -#}
{% set left_size = [tall * (tile.k + lanes), tile.k * (tile.m + lanes)] | max -%}
{% set right_start = tall * tile.n -%}
{% set left_start = right_start + tile.k * tile.n -%}
{#- `cpu_sparse.mlir` lays out the same three in its own way. -#}
{% set Shared = "memref<%dxf32>" % (tile.m * tile.n + tile.k * (tile.m + tile.n) if tile.sparse else left_start + left_size) -%}

{% macro workgroup(threads) %}{% endmacro %}

{% macro allocate() %}%shared = memref.alloca() alignment = 64 : {{ Shared }}{% endmacro %}

{#- The caller's block runs for each value of %<name> from 0 up to `end`. -#}
{% set loops = namespace(count=0) -%}
{% macro count_up(name, end, step=1) -%}
  {% set loops.count = loops.count + 1 -%}
  {% set own = name ~ loops.count -%}
  {% call let() %}
    {{ own }}_from = 0
    {{ own }}_to = {{ end }}
    {{ own }}_step = {{ step }}
  {% endcall %}
  scf.for %{{ name }} = %{{ own }}_from to %{{ own }}_to step %{{ own }}_step {
    {{ caller() }}
  }
{%- endmacro %}

{% macro put(value, slot) -%}
  {% call let() %} {{ value | replace(".", "_") }}_slot = {{ slot }} {% endcall %}
  vector.store %{{ value }}, %shared[%{{ value | replace(".", "_") }}_slot] : {{ Shared }}, {{ V }}
{%- endmacro %}

{% macro get(value, slot) -%}
  {% call let() %} {{ value | replace(".", "_") }}_slot = {{ slot }} {% endcall %}
  %{{ value }} = vector.load %shared[%{{ value | replace(".", "_") }}_slot] : {{ Shared }}, {{ V }}
{%- endmacro %}

{% macro read(value, source, matrix, row, column) -%}
  {%- set name = value | replace(".", "_") %}
  {% call let() %}
    {{ name }}_row = {{ row }}
    {{ name }}_column = {{ column }}
  {% endcall %}
  %{{ value }} = func.call @{{ source }}(%{{ matrix }}, %{{ name }}_row, %{{ name }}_column) : (index, index, index) -> {{ V }}
{%- endmacro %}

{% macro each_item(count) -%}
  {% set body = caller() -%}
  {% call count_up("turn", "min(%s - tile * %d, %d)" % (count, items, items)) %}
    {% call let() %} item = tile * {{ items }} + turn {% endcall %}
    {{ body }}
  {% endcall %}
{%- endmacro %}

{% macro functions() -%}
func.func private @clear(%shared: {{ Shared }}, %height: index) -> (i1) {
  %zeros = arith.constant dense<0.0> : {{ V }}
  {% call count_up("at", "cdiv(height, %d) * %d" % (tile.rows, tile.rows * tile.n), lanes) %}{{ put("zeros", "at") }}{% endcall %}
  %placeholder = arith.constant false
  return %placeholder : i1
}

func.func private @add_up(%shared: {{ Shared }}, %own: {{ V }}) -> {{ V }} {
  %sum = vector.reduction <add>, %own : {{ V }} into f32
  %total = vector.broadcast %sum : f32 to {{ V }}
  return %total : {{ V }}
}
{%- endmacro %}

{#- Copies `count` rows of `size` from a operand. `slot` says where the vector at a `row` and `column` goes. -#}
{% macro _copy(source, side, origin, count, size, slot) -%}
  {% call count_up("row", count) %}
    {%- for column in range(0, size, lanes) %}
    {{ read("x%d" % column, source, side ~ "_matrix", origin[0] ~ " + row", origin[1] ~ " + %d" % column) }}
    {{ put("x%d" % column, slot(column)) }}
    {%- endfor %}
  {% endcall %}
{%- endmacro %}

{% macro matmul(name, left, right, left_transposed, right_transposed, then, lag) -%}
{% set row_pitch, k_pitch = (1, tile.m + lanes) if left_transposed else (tile.k + lanes, 1) -%}
{% set Block = repeated(V, block) -%}
{% set left_origin = ("left_k + done", "left_i") if left_transposed else ("left_i", "left_k + done") -%}
{% set right_origin = ("right_i", "right_k + done") if right_transposed else ("right_k + done", "right_i") -%}
{% macro left_slot(column) %}{{ left_start + column }} + row * {{ row_pitch * k_pitch }}{% endmacro -%}
{% macro right_slot(column) %}{{ right_start + column // panel * panel * tile.k + column % panel }} + row * {{ panel }}{% endmacro -%}

{#- Register block number %turn asks for its share of the rows of a tile, if `wanted`. `prefetch` is a function
    of the `whole` and of a row and a column. -#}
{% macro ask(prefetch, whole, top, left, rows, columns, wanted="turn >= 0") -%}
  {%- set blocks = tall // tile.rows * (tile.n // panel) %}
  {%- set share = (rows + blocks - 1) // blocks %}
  scf.execute_region {
    {% call let() %} asks = turn * {{ share }} < {{ rows }} and {{ wanted }} {% endcall %}
    scf.if %asks {
      {%- for row in range(share) %}{% for column in range(0, columns, 16) %}
      {%- set line = "line%d_%d" % (row, column) %}
      {{ arguments(line, [whole, "%s + turn * %d + %d" % (top, share, row), "%s + %d" % (left, column)]) }}
      func.call @{{ prefetch }}({{ named(line, 3) }}) : (index, index, index) -> ()
      {%- endfor %}{% endfor %}
    }
    scf.yield
  }
{%- endmacro -%}

func.func private @{{ name }}.then(%at: index, %r: index, %c: index) {
  {{ sizes() }}
  {% call let() %}{{ place }}{% endcall %}
  {%- for source, matrix, top, left in then %}
  {{ arguments(source, [matrix, top ~ " + r", left ~ " + c"]) }}
  func.call @{{ source }}.prefetch({{ named(source, 3) }}) : (index, index, index) -> ()
  {%- endfor %}
  return
}

func.func private @{{ name }}.is_used(%r: index, %c: index) -> i1 {
  {{ sizes() }}
  {% call let() %}{{ place }}{% endcall %}
  {% call let() %} is_used = {{ "r + %d + %s > c" % (tile.rows - 1, lag) if lag else "0 == 0" }} {% endcall %}
  return %is_used : i1
}

{% macro ask_next_step(source, side, origin, size, k_is_column) -%}
  {%- set top, left = origin[0] ~ " + %d" % (0 if k_is_column else tile.k), origin[1] ~ " + %d" % (tile.k if k_is_column else 0) %}
  {{ ask(source ~ ".prefetch", side ~ "_matrix", top, left, *((size, tile.k) if k_is_column else (tile.k, size))) }}
{%- endmacro -%}

func.func private @{{ name }}.rank_one(%shared: {{ Shared }}, %left: index, %right: index, {{ declared("sum", V, block) }}) -> ({{ Block }}) {
  {%- for column in range(tile.across) %}
  {{ get("right%d" % column, "right + %d" % (column * lanes)) }}
  {%- endfor %}
  {%- for row in range(tile.rows) %}
  {% call let() %} left_slot{{ row }} = left + {{ row * row_pitch }} {% endcall %}
  %element{{ row }} = memref.load %shared[%left_slot{{ row }}] : {{ Shared }}
  %left{{ row }} = vector.broadcast %element{{ row }} : f32 to {{ V }}
  {%- for column in range(tile.across) %}{% set each = row * tile.across + column %}
  %new.{{ each }} = vector.fma %left{{ row }}, %right{{ column }}, %sum.{{ each }} : {{ V }}
  {%- endfor %}
  {%- endfor %}
  return {{ named("new", block, ".") }} : {{ Block }}
}

func.func private @{{ name }}(%shared: {{ Shared }}, %placeholder: i1, %left_matrix: index, %left_i: index, %left_k: index,
    %right_matrix: index, %right_k: index, %right_i: index, %depth: index, %at: index, %height: index, %width: index) -> (i1) {
  // Whole register blocks are computed. What they hold past the tile's height or width is never read.
  {% call let() %}
    tall = cdiv(height, {{ tile.rows }}) * {{ tile.rows }}
    wide = cdiv(width, {{ panel }}) * {{ panel }}
  {% endcall %}
  {% call count_up("done", "depth", tile.k) %}
    {% call let() %} deep = min(cdiv(depth - done, {{ tile.unroll }}) * {{ tile.unroll }}, {{ tile.k }}) {% endcall %}
    {{ _copy(left, "left", left_origin, *(("deep", tall) if left_transposed else ("tall", tile.k)), slot=left_slot) }}
    {%- if right_transposed %}
    {% call count_up("i", "wide", lanes) %}{% call count_up("k", "deep", lanes) %}
      {%- for row in range(lanes) %}
      {{ read("x.%d" % row, right, "right_matrix", "right_i + i + %d" % row, "right_k + done + k") }}
      {%- endfor %}
      {{ transpose("transposed", "x", lanes, V) }}
      {% call let() %} first = {{ right_start }} + i // {{ panel }} * {{ panel * tile.k }} + i % {{ panel }} + k * {{ panel }} {% endcall %}
      {%- for row in range(lanes) %}{{ put("transposed.%d" % row, "first + %d" % (row * panel)) }}{% endfor %}
    {% endcall %}{% endcall %}
    {%- else %}
    {{ _copy(right, "right", right_origin, "deep", tile.n, right_slot) }}
    {%- endif %}

    {% call count_up("r", "tall", tile.rows) %}{% call count_up("c", "wide", panel) %}
      %is_used = func.call @{{ name }}.is_used(%r, %c) : (index, index) -> i1
      {% call let() %}
        used = deep if is_used else 0
        turn = r // {{ tile.rows }} * {{ tile.n // panel }} + c // {{ panel }}
        zero = 0
        unroll = {{ tile.unroll }}
      {% endcall %}
      {%- if tile.prefetches %}
      {{ ask_next_step(left, "left", left_origin, tile.m, not left_transposed) }}
      {{ ask_next_step(right, "right", right_origin, tile.n, right_transposed) }}
      {%- endif %}
      {{ ask(name ~ ".then", "at", 0, 0, tile.m, tile.n, "done + %d >= depth" % tile.k) if then }}
      {%- for each in range(block) %}
      {{ get("before.%d" % each, "r * %d + c + %d" % (tile.n, each // tile.across * tile.n + each % tile.across * lanes)) }}
      {%- endfor %}
      {{ named("after", block, ".") }} = scf.for %k = %zero to %used step %unroll iter_args({{ carried("sum0", "before", block) }}) -> ({{ Block }}) {
        {%- for each in range(tile.unroll) %}
        {% call let() %}
          left{{ each }} = {{ left_start }} + r * {{ row_pitch }} + (k + {{ each }}) * {{ k_pitch }}
          right{{ each }} = {{ right_start }} + c * {{ tile.k }} + (k + {{ each }}) * {{ panel }}
        {% endcall %}
        {{ named("sum%d" % (each + 1), block, ".") }} = func.call @{{ name }}.rank_one(%shared, %left{{ each }}, %right{{ each }}, {{ named("sum%d" % each, block, ".") }})
          : ({{ Shared }}, index, index, {{ Block }}) -> ({{ Block }})
        {%- endfor %}
        scf.yield {{ named("sum%d" % tile.unroll, block, ".") }} : {{ Block }}
      }
      {%- for each in range(block) %}
      vector.store %after.{{ each }}, %shared[%before_{{ each }}_slot] : {{ Shared }}, {{ V }}
      {%- endfor %}
    {% endcall %}{% endcall %}
  {% endcall %}
  return %placeholder : i1
}
{%- endmacro %}

{% macro each(name, changes) -%}
func.func private @{{ name }}(%shared: {{ Shared }}, %placeholder: i1, %at: index, %height: index, %width: index) -> (i1, {{ V }}) {
  {% call let() %}
    zero = 0
    one = 1
    lanes = {{ lanes }}
  {% endcall %}
  %zeros = arith.constant dense<0.0> : {{ V }}
  %total = scf.for %r = %zero to %height step %one iter_args(%above = %zeros) -> {{ V }} {
    %row = scf.for %c = %zero to %width step %lanes iter_args(%before = %zeros) -> {{ V }} {
      {{ get("sum", "r * %d + c" % tile.n) }}
      %new, %term = func.call @{{ name }}.hook(%at, %r, %c, %sum) : (index, index, index, {{ V }}) -> ({{ V }}, {{ V }})
      func.call @{{ name }}.into(%at, %r, %c, %new) : (index, index, index, {{ V }}) -> ()
      {{ put("new", "sum_slot") if changes }}
      %after = arith.addf %before, %term : {{ V }}
      scf.yield %after : {{ V }}
    }
    %below = arith.addf %above, %row : {{ V }}
    scf.yield %below : {{ V }}
  }
  return %placeholder, %total : i1, {{ V }}
}
{%- endmacro %}
