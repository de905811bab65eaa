{#- What every kernel is written with. A kernel names its tensors, its matmuls and the hooks that run over a
    tile of sums. The engine decides how a workgroup holds that tile and multiplies into it.

    A tensor is a stack of matrices. Reads past a matrix's edge give zeros, and writes there are dropped.
    V is a vector of consecutive columns, in f32 whatever the tensor holds; of i32 it has the bits.
    The kernel's `place` is formulas of %tile and its sizes, which hold in its body and in all its hooks. -#}
{% from "tiled/syntax.mlir" import let, arguments, named, repeated, carried -%}
{% from "tiled/interface.mlir" import V, Layout, sizes with context -%}
{% import "tiled/engines/" ~ engine_name ~ ("_sparse" if tile.sparse else "") ~ ".mlir" as engine with context -%}
{% set vector, threads = V, engine.threads -%}
{% set Sums = repeated(engine.Sum, engine.count) -%}

{% macro executable() -%}
hal.executable.source private @{{ symbol }} {
  hal.executable.export public @{{ symbol }} ordinal(0) layout({{ Layout }})
      count(%device: !hal.device, %programs: index) -> (index, index, index) {
    // Vulkan guarantees only 65,535 workgroups along an axis.
    {% call let() %}
      x = min(programs, {{ grid_width }})
      y = cdiv(programs, {{ grid_width }})
      z = 1
    {% endcall %}
    hal.return %x, %y, %z : index, index, index
  }
  builtin.module {
{% include "tiled/numbers.mlir" %}
{{ caller() }}
  }
}
{%- endmacro %}

{#- Declares a tensor, if the launch has it. `rows` may be a formula of the sizes. -#}
{% macro tensor(name, rows, columns) -%}
{% if name in tensors %}{{ engine.tensor(name, rows, columns) }}{% endif %}
{%- endmacro %}

{% macro load(result, name, matrix, row, column) -%}
  {{ arguments(result, [matrix, row, column]) }}
  %{{ result }} = func.call @{{ name }}({{ named(result, 3) }}) : (index, index, index) -> {{ V }}
{%- endmacro %}

{#- One element, in every lane. -#}
{% macro load_one(result, name, matrix, row, column) -%}
  {{ arguments(result, [matrix, row, column]) }}
  %{{ result }}_one = func.call @{{ name }}.one({{ named(result, 3) }}) : (index, index, index) -> f32
  %{{ result }} = vector.broadcast %{{ result }}_one : f32 to {{ V }}
{%- endmacro %}

{#- An element of a tensor of i32 with one column, as an index. -#}
{% macro load_index(result, name, matrix, row) -%}
  {{ load_one(result ~ "_stored", name, matrix, row, 0) }}
  %{{ result }}_i32 = arith.bitcast %{{ result }}_stored_one : f32 to i32
  %{{ result }} = arith.index_cast %{{ result }}_i32 : i32 to index
{%- endmacro %}

{% macro load_or_ones(result, name, matrix, row, column, one=false) -%}
  {% if name in tensors %}{{ (load_one if one else load)(result, name, matrix, row, column) }}
  {%- else %}%{{ result }} = arith.constant dense<1.0> : {{ V }}{% endif %}
{%- endmacro %}

{#- The sum of a vector's lanes, in every lane. -#}
{% macro across(result, vector) -%}
  {%- for round in range(lanes.bit_length() - 1) %}
  {%- set half, source = lanes // 2 ** loop.index, vector if loop.first else result ~ "." ~ (round - 1) %}
  %{{ result }}.other{{ round }} = vector.shuffle %{{ source }}, %{{ source }} [
    {%- for lane in range(lanes) %}{{ lane + half - lane // half % 2 * 2 * half }}{{ ", " if not loop.last }}{% endfor %}] : {{ V }}, {{ V }}
  %{{ result if loop.last else result ~ "." ~ round }} = arith.addf %{{ source }}, %{{ result }}.other{{ round }} : {{ V }}
  {%- endfor %}
{%- endmacro %}

{#- A vector of elements from anywhere. In the formulas, `offset` is the lane. -#}
{% macro gather(result, name, matrix, row, column) -%}
  {%- for lane in range(lanes) %}
  %{{ result }}.{{ lane }} = scf.execute_region -> f32 {
    {% call let() %} offset = {{ lane }} {% endcall %}
    {{ arguments("at", [matrix, row, column]) }}
    %element = func.call @{{ name }}.one({{ named("at", 3) }}) : (index, index, index) -> f32
    scf.yield %element : f32
  }
  {%- endfor %}
  %{{ result }} = vector.from_elements {{ named(result, lanes, ".") }} : {{ V }}
{%- endmacro %}

{% macro store(name, matrix, row, column, value) -%}
  {{ arguments(name ~ "_at", [matrix, row, column]) }}
  func.call @{{ name }}.store({{ named(name ~ "_at", 3) }}, %{{ value }}) : (index, index, index, {{ V }}) -> ()
{%- endmacro %}

{#- Stores in `remainder`, if the launch has one, what rounding to its 16 bits takes from a finite `value`. -#}
{% macro store_remainder(matrix, row, column, value) -%}
  {%- if "remainder" in tensors %}
  {%- set element, Bits = tensors.remainder.element, "vector<%dxi32>" % lanes %}
  %narrowed = func.call @narrow_{{ element }}(%{{ value }}) : ({{ V }}) -> {{ Bits }}
  // NVIDIA's driver would take a native conversion there and back for no change.
  %rounded = func.call @widen_{{ "f16_bits" if element == "f16" else element }}(%narrowed) : ({{ Bits }}) -> {{ V }}
  %rounded_bits = arith.bitcast %rounded : {{ V }} to {{ Bits }}
  {% call let(Bits) %} is_finite = rounded_bits & 0x7F800000 != 0x7F800000 {% endcall %}
  %lost = arith.subf %{{ value }}, %rounded : {{ V }}
  %remainder = arith.select %is_finite, %lost, %zeros : vector<{{ lanes }}xi1>, {{ V }}
  {{ store("remainder", matrix, row, column, "remainder") }}
  {%- endif %}
{%- endmacro %}

{% macro entry(threads) -%}
func.func @{{ symbol }}() attributes {translation_info = #iree_codegen.translation_info<
    pipeline = #iree_codegen.no_pipeline{{ engine.workgroup(threads) }}>} {
  {{ sizes() }}
  %zeros = arith.constant dense<0.0> : {{ V }}
  {{ caller() }}
  return
}
{%- endmacro %}

{#- A kernel with no matmul. The caller's block runs for each %line below %lines, and for each %column of a
    row of `columns` where a vector starts. -#}
{% macro each_vector(columns) -%}
{% set across = (columns + lanes - 1) // lanes -%}
{% set body = caller() -%}
{% call entry(items) %}
  {% call engine.each_item("lines * %d" % across) %}
    {% call let() %}
      line = item // {{ across }}
      column = item % {{ across }} * {{ lanes }}
    {% endcall %}
    {{ body }}
  {% endcall %}
{% endcall %}
{%- endmacro %}

{#- A kernel in which each workgroup has one tile. Its place sets %height and %width: how much of it counts. -#}
{% macro each_tile() -%}
{% set body = caller() -%}
{{ engine.functions() }}
{% call entry(engine.threads) %}
  {{ engine.allocate() }}
  {% call let() %}{{ place }}{% endcall %}
  {% call let() %} exists = tile < programs and height > 0 {% endcall %}
  scf.if %exists {
    {{ body }}
  }
{% endcall %}
{%- endmacro %}

{% macro sums(name) %}{{ named(name, engine.count, ".") }}{% endmacro %}

{% macro clear(result) -%}
  {{ sums(result) }} = func.call @clear(%shared, %height) : ({{ engine.Shared }}, index) -> ({{ Sums }})
{%- endmacro %}

{#- Declares the matmul of two tensors. One that is `transposed` is stored as the transpose of its operand.

    The rest are hints, which a CPU takes. `then` lists tiles that will be needed once the matmul is done, each
    as a tensor and its (matrix, first row, first column). The formulas may use the matmul's %at.
    With `lag`, only the sums where r + lag > c are used. -#}
{% macro matmul(name, left, right, left_transposed=false, right_transposed=false, then=(), lag=none) -%}
{{ engine.matmul(name, left, right, left_transposed, right_transposed, then=then | selectattr(0, "in", tensors) | list, lag=lag) }}
{%- endmacro %}

{#- result = before + left right, over `depth`. `left` is its operand's (matrix, first row, first column), and
    so is `right`. A `depth` that is not a multiple of the tile's must end at an edge of both tensors. -#}
{% macro multiply(result, before, name, left, right, depth, at=0) -%}
  {{ arguments(result, left + right + (depth, at)) }}
  {{ sums(result) }} = func.call @{{ name }}(%shared, {{ sums(before) }}, {{ named(result, 8) }}, %height, %width)
    : ({{ engine.Shared }}, {{ Sums }}, {{ repeated("index", 10) }}) -> ({{ Sums }})
{%- endmacro %}

{% macro _hook_function(name, result="") -%}
func.func private @{{ name }}(%at: index, %r: index, %c: index, %sum: {{ V }}){{ result }} {
  {{ sizes() }}
  {% call let() %}{{ place }}{% endcall %}
{%- endmacro %}

{#- Declares a hook. The caller's block gets %sum, the vector at row %r and column %c of the tile, and %at, which
    the body chooses. It defines %new if it `changes` the sums, and %term if it `adds` something up.

    `into` is a tensor and the (matrix, row, column) where %new goes, or %sum if there is no block. A GPU does
    those stores after a few vectors, so that none holds up the next vector's loads. -#}
{% macro hook(name, changes=false, adds=false, into=none) -%}
{{ _hook_function(name ~ ".hook", " -> (%s, %s)" % (V, V)) }}
  %zeros = arith.constant dense<0.0> : {{ V }}
  {{ caller() if caller is defined }}
  return {{ "%new" if caller is defined and (changes or into) else "%sum" }}, {{ "%term" if adds else "%zeros" }} : {{ V }}, {{ V }}
}
{{ _hook_function(name ~ ".into") }}
  {{ store(*into, value="sum") if into }}
  return
}
{{ engine.each(name, changes) }}
{%- endmacro %}

{#- Runs a hook over the tile. It also defines %<result>_term, this thread's share of what the hook adds up. -#}
{% macro apply(result, before, name, at=0) -%}
  {{ arguments(result, [at]) }}
  {{ sums(result) }}, %{{ result }}_term = func.call @{{ name }}(%shared, {{ sums(before) }}, %{{ result }}_0, %height, %width)
    : ({{ engine.Shared }}, {{ Sums }}, index, index, index) -> ({{ Sums }}, {{ V }})
{%- endmacro %}

{#- The sum of every thread's `share` over all its lanes, which only thread 0 gets. -#}
{% macro add_up(result, share) -%}
  %{{ result }} = func.call @add_up(%shared, %{{ share }}) : ({{ engine.Shared }}, {{ V }}) -> {{ V }}
{%- endmacro %}

{#- The sums as a loop's carried values. -#}
{% macro carry(name, initial) %}{{ carried(name, initial, engine.count) }}{% endmacro %}

{#- The decay gradient's terms: one from each tile, filed under its head. Tiles are numbered by b, then h. -#}
{% macro terms_tensor() %}{{ tensor("terms", "programs // %d" % H, 1) }}{% endmacro %}

{% macro store_term(term) -%}
  {{ add_up("total", term) }}
  {% call let() %}
    each = programs // (B * {{ H }})
    slot = tile // each // {{ H }} * each + tile % each
  {% endcall %}
  {{ store("terms", "tile // each %% %d" % H, "slot if thread == 0 else programs", 0, "total") }}
{%- endmacro %}

{#- Defines %live: whether the mask has anything but zeros in the `count` columns from `first`. -#}
{% macro find_live(first, count) -%}
  {% call let() %}
    live_from = {{ first }}
    live_to = min(live_from + {{ count }}, {{ N }})
  {% endcall %}
  %first_live = scf.while (%latent = %live_from) : (index) -> index {
    {{ load("kept", "mask", 0, 0, "latent") }}
    %dead = arith.cmpf oeq, %kept, %zeros : {{ V }}
    {%- for lane in range(lanes) %}
    %dead_{{ lane }} = vector.extract %dead[{{ lane }}] : i1 from vector<{{ lanes }}xi1>
    {%- endfor %}
    {% call let() %} goes_on = latent < live_to and dead_{{ range(lanes) | join(" and dead_") }} {% endcall %}
    scf.condition(%goes_on) %latent : index
  } do {
  ^next(%passed: index):
    {% call let() %} following = passed + {{ lanes }} {% endcall %}
    scf.yield %following : index
  }
  {% call let() %} live = first_live < live_to {% endcall %}
{%- endmacro %}
