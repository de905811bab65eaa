{#- x with `row` at x[place], in x's own storage. So x must not be an input, and `place` must lie within it. -#}
{% from "macros.mlir" import signature, measure, shaped -%}
{{ signature(name, tensors, sizes, results) }} {
  {{- measure("x", tensors.x) }}
  {{- measure("row", tensors.row) }}
  %zero = arith.constant 0 : index
  %number = tensor.extract %place[] : tensor<i32>
  %start = arith.index_cast %number : i32 to index
  %y = flow.tensor.update %row, %x[%start{{ ", %zero" * (tensors.x.rank - 1) }}]
      : {{ shaped("row", tensors.row) }} -> %x as {{ shaped("x", tensors.x) }}
  return %y : {{ results.y }}
}
