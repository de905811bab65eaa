{#- A size as an i32 scalar. The splicer adds the check that it fits. -#}
{% from "macros.mlir" import signature -%}
{{ signature(name, tensors, sizes, results) }} {
  %count = arith.index_cast %size : index to i32
  %y = flow.tensor.splat %count : tensor<i32>
  return %y : tensor<i32>
}
