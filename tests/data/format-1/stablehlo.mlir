module @dragon_iree {

func.func public @relu_lowrank(%arg0: tensor<?x1x?x4xf32>, %arg1: tensor<2x4x8xf32>, %arg2: tensor<2x8xf32>, %arg3: tensor<f32>, %arg4: tensor<8xf32>) -> (tensor<?x2x?x8xf32> {jax.result_info = "result[0]"}) {
  %c = stablehlo.constant dense<2> : tensor<1xi32>
  %c_0 = stablehlo.constant dense<4> : tensor<1xi32>
  %c_1 = stablehlo.constant dense<8> : tensor<1xi32>
  %cst = stablehlo.constant dense<0.000000e+00> : tensor<f32>
  %c_2 = stablehlo.constant dense<0> : tensor<i32>
  %c_3 = stablehlo.constant dense<1> : tensor<i32>
  %0 = stablehlo.get_dimension_size %arg0, dim = 0 : (tensor<?x1x?x4xf32>) -> tensor<i32>
  %1 = stablehlo.get_dimension_size %arg0, dim = 2 : (tensor<?x1x?x4xf32>) -> tensor<i32>
  %2 = stablehlo.compare GE, %0, %c_3, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
  stablehlo.custom_call @shape_assertion(%2, %0) {api_version = 2 : i32, error_message = "Input shapes do not match the polymorphic shapes specification. Expected value >= 1 for dimension variable 'B'. Using the following polymorphic shapes specifications: args[0].shape = (B, 1, T, 4). Obtained dimension variables: 'B' = {0} from specification 'B' for dimension args[0].shape[0] (= {0}), . Please see https://docs.jax.dev/en/latest/export/shape_poly.html#shape-assertion-errors for more details.", has_side_effect = true} : (tensor<i1>, tensor<i32>) -> ()
  %3 = stablehlo.compare GE, %1, %c_3, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
  stablehlo.custom_call @shape_assertion(%3, %0, %1) {api_version = 2 : i32, error_message = "Input shapes do not match the polymorphic shapes specification. Expected value >= 1 for dimension variable 'T'. Using the following polymorphic shapes specifications: args[0].shape = (B, 1, T, 4). Obtained dimension variables: 'B' = {0} from specification 'B' for dimension args[0].shape[0] (= {0}), 'T' = {1} from specification 'T' for dimension args[0].shape[2] (= {1}), . Please see https://docs.jax.dev/en/latest/export/shape_poly.html#shape-assertion-errors for more details.", has_side_effect = true} : (tensor<i1>, tensor<i32>, tensor<i32>) -> ()
  %4 = stablehlo.reshape %0 : (tensor<i32>) -> tensor<1xi32>
  %5 = stablehlo.reshape %1 : (tensor<i32>) -> tensor<1xi32>
  %6 = stablehlo.concatenate %4, %c, %5, %c_0, dim = 0 : (tensor<1xi32>, tensor<1xi32>, tensor<1xi32>, tensor<1xi32>) -> tensor<4xi32>
  %7 = stablehlo.dynamic_broadcast_in_dim %arg0, %6, dims = [0, 1, 2, 3] : (tensor<?x1x?x4xf32>, tensor<4xi32>) -> tensor<?x2x?x4xf32>
  %8 = stablehlo.dot_general %arg1, %7, batching_dims = [0] x [1], contracting_dims = [1] x [3], precision = [HIGHEST, HIGHEST] : (tensor<2x4x8xf32>, tensor<?x2x?x4xf32>) -> tensor<2x8x?x?xf32>
  %9 = stablehlo.transpose %8, dims = [2, 0, 3, 1] : (tensor<2x8x?x?xf32>) -> tensor<?x2x?x8xf32>
  %10 = stablehlo.broadcast_in_dim %arg3, dims = [] : (tensor<f32>) -> tensor<2x8xf32>
  %11 = stablehlo.subtract %arg2, %10 : tensor<2x8xf32>
  %12 = stablehlo.broadcast_in_dim %11, dims = [0, 2] : (tensor<2x8xf32>) -> tensor<2x1x8xf32>
  %13 = stablehlo.broadcast_in_dim %12, dims = [1, 2, 3] : (tensor<2x1x8xf32>) -> tensor<1x2x1x8xf32>
  %14 = stablehlo.concatenate %4, %c, %5, %c_1, dim = 0 : (tensor<1xi32>, tensor<1xi32>, tensor<1xi32>, tensor<1xi32>) -> tensor<4xi32>
  %15 = stablehlo.dynamic_broadcast_in_dim %13, %14, dims = [0, 1, 2, 3] : (tensor<1x2x1x8xf32>, tensor<4xi32>) -> tensor<?x2x?x8xf32>
  %16 = stablehlo.add %9, %15 : tensor<?x2x?x8xf32>
  %17 = stablehlo.dynamic_broadcast_in_dim %cst, %14, dims = [] : (tensor<f32>, tensor<4xi32>) -> tensor<?x2x?x8xf32>
  %18 = stablehlo.compare LE, %16, %17, FLOAT : (tensor<?x2x?x8xf32>, tensor<?x2x?x8xf32>) -> tensor<?x2x?x8xi1>
  %19 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f32>) -> tensor<8xf32>
  %20 = stablehlo.compare EQ, %arg4, %19, FLOAT : (tensor<8xf32>, tensor<8xf32>) -> tensor<8xi1>
  %21 = stablehlo.broadcast_in_dim %20, dims = [3] : (tensor<8xi1>) -> tensor<1x1x1x8xi1>
  %22 = stablehlo.dynamic_broadcast_in_dim %21, %14, dims = [0, 1, 2, 3] : (tensor<1x1x1x8xi1>, tensor<4xi32>) -> tensor<?x2x?x8xi1>
  %23 = stablehlo.or %18, %22 : tensor<?x2x?x8xi1>
  %24 = stablehlo.broadcast_in_dim %arg4, dims = [3] : (tensor<8xf32>) -> tensor<1x1x1x8xf32>
  %25 = stablehlo.dynamic_broadcast_in_dim %24, %14, dims = [0, 1, 2, 3] : (tensor<1x1x1x8xf32>, tensor<4xi32>) -> tensor<?x2x?x8xf32>
  %26 = stablehlo.multiply %16, %25 : tensor<?x2x?x8xf32>
  %27 = stablehlo.convert %c_2 : (tensor<i32>) -> tensor<f32>
  %28 = stablehlo.dynamic_broadcast_in_dim %27, %14, dims = [] : (tensor<f32>, tensor<4xi32>) -> tensor<?x2x?x8xf32>
  %29 = stablehlo.select %23, %28, %26 : tensor<?x2x?x8xi1>, tensor<?x2x?x8xf32>
  return %29 : tensor<?x2x?x8xf32>
}

func.func public @recurrent_attention(%arg0: tensor<?x2x?x8xf32>, %arg1: tensor<?x1x?x4xf32>, %arg2: tensor<?x2x8x4xf32>, %arg3: tensor<2xf32>) -> (tensor<?x2x?x4xf32> {jax.result_info = "result[0]"}, tensor<?x2x8x4xf32> {jax.result_info = "result[1]"}) {
  %c = stablehlo.constant dense<1> : tensor<1xi32>
  %c_0 = stablehlo.constant dense<512> : tensor<i32>
  %cst = stablehlo.constant dense<1.000000e+00> : tensor<f32>
  %cst_1 = stablehlo.constant dense<2.000000e+00> : tensor<f32>
  %cst_2 = stablehlo.constant dense<5.000000e-01> : tensor<f32>
  %c_3 = stablehlo.constant dense<0> : tensor<i32>
  %c_4 = stablehlo.constant dense<2> : tensor<i32>
  %c_5 = stablehlo.constant dense<4> : tensor<i32>
  %c_6 = stablehlo.constant dense<8> : tensor<i32>
  %c_7 = stablehlo.constant dense<16> : tensor<i32>
  %c_8 = stablehlo.constant dense<32> : tensor<i32>
  %c_9 = stablehlo.constant dense<64> : tensor<i32>
  %c_10 = stablehlo.constant dense<128> : tensor<i32>
  %c_11 = stablehlo.constant dense<256> : tensor<i32>
  %c_12 = stablehlo.constant dense<2> : tensor<1xi32>
  %c_13 = stablehlo.constant dense<4> : tensor<1xi32>
  %cst_14 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
  %c_15 = stablehlo.constant dense<0> : tensor<1xi32>
  %c_16 = stablehlo.constant dense<511> : tensor<i32>
  %c_17 = stablehlo.constant dense<-1> : tensor<i32>
  %c_18 = stablehlo.constant dense<512> : tensor<1xi32>
  %c_19 = stablehlo.constant dense<8> : tensor<1xi32>
  %c_20 = stablehlo.constant dense<-512> : tensor<i32>
  %c_21 = stablehlo.constant dense<1> : tensor<i32>
  %0 = stablehlo.get_dimension_size %arg0, dim = 0 : (tensor<?x2x?x8xf32>) -> tensor<i32>
  %1 = stablehlo.get_dimension_size %arg0, dim = 2 : (tensor<?x2x?x8xf32>) -> tensor<i32>
  %2 = stablehlo.get_dimension_size %arg1, dim = 0 : (tensor<?x1x?x4xf32>) -> tensor<i32>
  %3 = stablehlo.get_dimension_size %arg1, dim = 2 : (tensor<?x1x?x4xf32>) -> tensor<i32>
  %4 = stablehlo.get_dimension_size %arg2, dim = 0 : (tensor<?x2x8x4xf32>) -> tensor<i32>
  %5 = stablehlo.compare GE, %0, %c_21, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
  stablehlo.custom_call @shape_assertion(%5, %0) {api_version = 2 : i32, error_message = "Input shapes do not match the polymorphic shapes specification. Expected value >= 1 for dimension variable 'B'. Using the following polymorphic shapes specifications: args[0].shape = (B, 2, T, 8),args[1].shape = (B, 1, T, 4),args[2].shape = (B, 2, 8, 4). Obtained dimension variables: 'B' = {0} from specification 'B' for dimension args[0].shape[0] (= {0}), . Please see https://docs.jax.dev/en/latest/export/shape_poly.html#shape-assertion-errors for more details.", has_side_effect = true} : (tensor<i1>, tensor<i32>) -> ()
  %6 = stablehlo.compare GE, %1, %c_21, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
  stablehlo.custom_call @shape_assertion(%6, %0, %1) {api_version = 2 : i32, error_message = "Input shapes do not match the polymorphic shapes specification. Expected value >= 1 for dimension variable 'T'. Using the following polymorphic shapes specifications: args[0].shape = (B, 2, T, 8),args[1].shape = (B, 1, T, 4),args[2].shape = (B, 2, 8, 4). Obtained dimension variables: 'B' = {0} from specification 'B' for dimension args[0].shape[0] (= {0}), 'T' = {1} from specification 'T' for dimension args[0].shape[2] (= {1}), . Please see https://docs.jax.dev/en/latest/export/shape_poly.html#shape-assertion-errors for more details.", has_side_effect = true} : (tensor<i1>, tensor<i32>, tensor<i32>) -> ()
  %7 = stablehlo.compare EQ, %2, %0, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
  stablehlo.custom_call @shape_assertion(%7, %2, %0, %1) {api_version = 2 : i32, error_message = "Input shapes do not match the polymorphic shapes specification. Found inconsistency between dimension size args[1].shape[0] (= {0}) and the specification 'B' (= {1}). Using the following polymorphic shapes specifications: args[0].shape = (B, 2, T, 8),args[1].shape = (B, 1, T, 4),args[2].shape = (B, 2, 8, 4). Obtained dimension variables: 'B' = {1} from specification 'B' for dimension args[0].shape[0] (= {1}), 'T' = {2} from specification 'T' for dimension args[0].shape[2] (= {2}), . Please see https://docs.jax.dev/en/latest/export/shape_poly.html#shape-assertion-errors for more details.", has_side_effect = true} : (tensor<i1>, tensor<i32>, tensor<i32>, tensor<i32>) -> ()
  %8 = stablehlo.compare EQ, %3, %1, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
  stablehlo.custom_call @shape_assertion(%8, %3, %1, %0) {api_version = 2 : i32, error_message = "Input shapes do not match the polymorphic shapes specification. Found inconsistency between dimension size args[1].shape[2] (= {0}) and the specification 'T' (= {1}). Using the following polymorphic shapes specifications: args[0].shape = (B, 2, T, 8),args[1].shape = (B, 1, T, 4),args[2].shape = (B, 2, 8, 4). Obtained dimension variables: 'B' = {2} from specification 'B' for dimension args[0].shape[0] (= {2}), 'T' = {1} from specification 'T' for dimension args[0].shape[2] (= {1}), . Please see https://docs.jax.dev/en/latest/export/shape_poly.html#shape-assertion-errors for more details.", has_side_effect = true} : (tensor<i1>, tensor<i32>, tensor<i32>, tensor<i32>) -> ()
  %9 = stablehlo.compare EQ, %4, %0, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
  stablehlo.custom_call @shape_assertion(%9, %4, %0, %1) {api_version = 2 : i32, error_message = "Input shapes do not match the polymorphic shapes specification. Found inconsistency between dimension size args[2].shape[0] (= {0}) and the specification 'B' (= {1}). Using the following polymorphic shapes specifications: args[0].shape = (B, 2, T, 8),args[1].shape = (B, 1, T, 4),args[2].shape = (B, 2, 8, 4). Obtained dimension variables: 'B' = {1} from specification 'B' for dimension args[0].shape[0] (= {1}), 'T' = {2} from specification 'T' for dimension args[0].shape[2] (= {2}), . Please see https://docs.jax.dev/en/latest/export/shape_poly.html#shape-assertion-errors for more details.", has_side_effect = true} : (tensor<i1>, tensor<i32>, tensor<i32>, tensor<i32>) -> ()
  %10 = stablehlo.reshape %1 : (tensor<i32>) -> tensor<1xi32>
  %11 = stablehlo.concatenate %10, %c, dim = 0 : (tensor<1xi32>, tensor<1xi32>) -> tensor<2xi32>
  %12 = stablehlo.dynamic_iota %11, dim = 0 : (tensor<2xi32>) -> tensor<?x1xi32>
  %13 = stablehlo.dynamic_broadcast_in_dim %c_0, %11, dims = [] : (tensor<i32>, tensor<2xi32>) -> tensor<?x1xi32>
  %14 = stablehlo.remainder %12, %13 : tensor<?x1xi32>
  %15 = stablehlo.subtract %13, %14 : tensor<?x1xi32>
  %16 = stablehlo.convert %1 : tensor<i32>
  %17 = stablehlo.dynamic_broadcast_in_dim %16, %11, dims = [] : (tensor<i32>, tensor<2xi32>) -> tensor<?x1xi32>
  %18 = stablehlo.subtract %17, %12 : tensor<?x1xi32>
  %19 = stablehlo.minimum %15, %18 : tensor<?x1xi32>
  %20 = stablehlo.reshape %arg3 : (tensor<2xf32>) -> tensor<2x1x1xf32>
  %21 = stablehlo.abs %20 : tensor<2x1x1xf32>
  %22 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f32>) -> tensor<2x1x1xf32>
  %23 = stablehlo.subtract %21, %22 : tensor<2x1x1xf32>
  %24 = stablehlo.broadcast_in_dim %cst_1, dims = [] : (tensor<f32>) -> tensor<2x1x1xf32>
  %25 = stablehlo.add %24, %23 : tensor<2x1x1xf32>
  %26 = stablehlo.multiply %23, %25 : tensor<2x1x1xf32>
  %27 = stablehlo.abs %26 : tensor<2x1x1xf32>
  %28 = stablehlo.broadcast_in_dim %cst_2, dims = [] : (tensor<f32>) -> tensor<2x1x1xf32>
  %29 = stablehlo.compare LT, %27, %28, FLOAT : (tensor<2x1x1xf32>, tensor<2x1x1xf32>) -> tensor<2x1x1xi1>
  %30 = stablehlo.add %22, %26 : tensor<2x1x1xf32>
  %31 = stablehlo.multiply %20, %20 : tensor<2x1x1xf32>
  %32 = stablehlo.select %29, %30, %31 : tensor<2x1x1xi1>, tensor<2x1x1xf32>
  %33 = stablehlo.add %24, %26 : tensor<2x1x1xf32>
  %34 = stablehlo.multiply %26, %33 : tensor<2x1x1xf32>
  %35 = stablehlo.abs %34 : tensor<2x1x1xf32>
  %36 = stablehlo.compare LT, %35, %28, FLOAT : (tensor<2x1x1xf32>, tensor<2x1x1xf32>) -> tensor<2x1x1xi1>
  %37 = stablehlo.add %22, %34 : tensor<2x1x1xf32>
  %38 = stablehlo.multiply %32, %32 : tensor<2x1x1xf32>
  %39 = stablehlo.select %36, %37, %38 : tensor<2x1x1xi1>, tensor<2x1x1xf32>
  %40 = stablehlo.add %24, %34 : tensor<2x1x1xf32>
  %41 = stablehlo.multiply %34, %40 : tensor<2x1x1xf32>
  %42 = stablehlo.abs %41 : tensor<2x1x1xf32>
  %43 = stablehlo.compare LT, %42, %28, FLOAT : (tensor<2x1x1xf32>, tensor<2x1x1xf32>) -> tensor<2x1x1xi1>
  %44 = stablehlo.add %22, %41 : tensor<2x1x1xf32>
  %45 = stablehlo.multiply %39, %39 : tensor<2x1x1xf32>
  %46 = stablehlo.select %43, %44, %45 : tensor<2x1x1xi1>, tensor<2x1x1xf32>
  %47 = stablehlo.add %24, %41 : tensor<2x1x1xf32>
  %48 = stablehlo.multiply %41, %47 : tensor<2x1x1xf32>
  %49 = stablehlo.abs %48 : tensor<2x1x1xf32>
  %50 = stablehlo.compare LT, %49, %28, FLOAT : (tensor<2x1x1xf32>, tensor<2x1x1xf32>) -> tensor<2x1x1xi1>
  %51 = stablehlo.add %22, %48 : tensor<2x1x1xf32>
  %52 = stablehlo.multiply %46, %46 : tensor<2x1x1xf32>
  %53 = stablehlo.select %50, %51, %52 : tensor<2x1x1xi1>, tensor<2x1x1xf32>
  %54 = stablehlo.add %24, %48 : tensor<2x1x1xf32>
  %55 = stablehlo.multiply %48, %54 : tensor<2x1x1xf32>
  %56 = stablehlo.abs %55 : tensor<2x1x1xf32>
  %57 = stablehlo.compare LT, %56, %28, FLOAT : (tensor<2x1x1xf32>, tensor<2x1x1xf32>) -> tensor<2x1x1xi1>
  %58 = stablehlo.add %22, %55 : tensor<2x1x1xf32>
  %59 = stablehlo.multiply %53, %53 : tensor<2x1x1xf32>
  %60 = stablehlo.select %57, %58, %59 : tensor<2x1x1xi1>, tensor<2x1x1xf32>
  %61 = stablehlo.add %24, %55 : tensor<2x1x1xf32>
  %62 = stablehlo.multiply %55, %61 : tensor<2x1x1xf32>
  %63 = stablehlo.abs %62 : tensor<2x1x1xf32>
  %64 = stablehlo.compare LT, %63, %28, FLOAT : (tensor<2x1x1xf32>, tensor<2x1x1xf32>) -> tensor<2x1x1xi1>
  %65 = stablehlo.add %22, %62 : tensor<2x1x1xf32>
  %66 = stablehlo.multiply %60, %60 : tensor<2x1x1xf32>
  %67 = stablehlo.select %64, %65, %66 : tensor<2x1x1xi1>, tensor<2x1x1xf32>
  %68 = stablehlo.add %24, %62 : tensor<2x1x1xf32>
  %69 = stablehlo.multiply %62, %68 : tensor<2x1x1xf32>
  %70 = stablehlo.abs %69 : tensor<2x1x1xf32>
  %71 = stablehlo.compare LT, %70, %28, FLOAT : (tensor<2x1x1xf32>, tensor<2x1x1xf32>) -> tensor<2x1x1xi1>
  %72 = stablehlo.add %22, %69 : tensor<2x1x1xf32>
  %73 = stablehlo.multiply %67, %67 : tensor<2x1x1xf32>
  %74 = stablehlo.select %71, %72, %73 : tensor<2x1x1xi1>, tensor<2x1x1xf32>
  %75 = stablehlo.add %24, %69 : tensor<2x1x1xf32>
  %76 = stablehlo.multiply %69, %75 : tensor<2x1x1xf32>
  %77 = stablehlo.abs %76 : tensor<2x1x1xf32>
  %78 = stablehlo.compare LT, %77, %28, FLOAT : (tensor<2x1x1xf32>, tensor<2x1x1xf32>) -> tensor<2x1x1xi1>
  %79 = stablehlo.add %22, %76 : tensor<2x1x1xf32>
  %80 = stablehlo.multiply %74, %74 : tensor<2x1x1xf32>
  %81 = stablehlo.select %78, %79, %80 : tensor<2x1x1xi1>, tensor<2x1x1xf32>
  %82 = stablehlo.add %24, %76 : tensor<2x1x1xf32>
  %83 = stablehlo.multiply %76, %82 : tensor<2x1x1xf32>
  %84 = stablehlo.abs %83 : tensor<2x1x1xf32>
  %85 = stablehlo.compare LT, %84, %28, FLOAT : (tensor<2x1x1xf32>, tensor<2x1x1xf32>) -> tensor<2x1x1xi1>
  %86 = stablehlo.add %22, %83 : tensor<2x1x1xf32>
  %87 = stablehlo.multiply %81, %81 : tensor<2x1x1xf32>
  %88 = stablehlo.select %85, %86, %87 : tensor<2x1x1xi1>, tensor<2x1x1xf32>
  %89 = stablehlo.dynamic_broadcast_in_dim %c_21, %11, dims = [] : (tensor<i32>, tensor<2xi32>) -> tensor<?x1xi32>
  %90 = stablehlo.and %19, %89 : tensor<?x1xi32>
  %91 = stablehlo.dynamic_broadcast_in_dim %c_3, %11, dims = [] : (tensor<i32>, tensor<2xi32>) -> tensor<?x1xi32>
  %92 = stablehlo.compare NE, %90, %91, SIGNED : (tensor<?x1xi32>, tensor<?x1xi32>) -> tensor<?x1xi1>
  %93 = stablehlo.convert %c_21 : (tensor<i32>) -> tensor<f32>
  %94 = stablehlo.concatenate %c_12, %10, %c, dim = 0 : (tensor<1xi32>, tensor<1xi32>, tensor<1xi32>) -> tensor<3xi32>
  %95 = stablehlo.dynamic_broadcast_in_dim %92, %94, dims = [1, 2] : (tensor<?x1xi1>, tensor<3xi32>) -> tensor<2x?x1xi1>
  %96 = stablehlo.dynamic_broadcast_in_dim %20, %94, dims = [0, 1, 2] : (tensor<2x1x1xf32>, tensor<3xi32>) -> tensor<2x?x1xf32>
  %97 = stablehlo.dynamic_broadcast_in_dim %93, %94, dims = [] : (tensor<f32>, tensor<3xi32>) -> tensor<2x?x1xf32>
  %98 = stablehlo.select %95, %96, %97 : tensor<2x?x1xi1>, tensor<2x?x1xf32>
  %99 = stablehlo.dynamic_broadcast_in_dim %c_4, %11, dims = [] : (tensor<i32>, tensor<2xi32>) -> tensor<?x1xi32>
  %100 = stablehlo.and %19, %99 : tensor<?x1xi32>
  %101 = stablehlo.compare NE, %100, %91, SIGNED : (tensor<?x1xi32>, tensor<?x1xi32>) -> tensor<?x1xi1>
  %102 = stablehlo.dynamic_broadcast_in_dim %101, %94, dims = [1, 2] : (tensor<?x1xi1>, tensor<3xi32>) -> tensor<2x?x1xi1>
  %103 = stablehlo.dynamic_broadcast_in_dim %32, %94, dims = [0, 1, 2] : (tensor<2x1x1xf32>, tensor<3xi32>) -> tensor<2x?x1xf32>
  %104 = stablehlo.select %102, %103, %97 : tensor<2x?x1xi1>, tensor<2x?x1xf32>
  %105 = stablehlo.dynamic_broadcast_in_dim %c_5, %11, dims = [] : (tensor<i32>, tensor<2xi32>) -> tensor<?x1xi32>
  %106 = stablehlo.and %19, %105 : tensor<?x1xi32>
  %107 = stablehlo.compare NE, %106, %91, SIGNED : (tensor<?x1xi32>, tensor<?x1xi32>) -> tensor<?x1xi1>
  %108 = stablehlo.dynamic_broadcast_in_dim %107, %94, dims = [1, 2] : (tensor<?x1xi1>, tensor<3xi32>) -> tensor<2x?x1xi1>
  %109 = stablehlo.dynamic_broadcast_in_dim %39, %94, dims = [0, 1, 2] : (tensor<2x1x1xf32>, tensor<3xi32>) -> tensor<2x?x1xf32>
  %110 = stablehlo.select %108, %109, %97 : tensor<2x?x1xi1>, tensor<2x?x1xf32>
  %111 = stablehlo.dynamic_broadcast_in_dim %c_6, %11, dims = [] : (tensor<i32>, tensor<2xi32>) -> tensor<?x1xi32>
  %112 = stablehlo.and %19, %111 : tensor<?x1xi32>
  %113 = stablehlo.compare NE, %112, %91, SIGNED : (tensor<?x1xi32>, tensor<?x1xi32>) -> tensor<?x1xi1>
  %114 = stablehlo.dynamic_broadcast_in_dim %113, %94, dims = [1, 2] : (tensor<?x1xi1>, tensor<3xi32>) -> tensor<2x?x1xi1>
  %115 = stablehlo.dynamic_broadcast_in_dim %46, %94, dims = [0, 1, 2] : (tensor<2x1x1xf32>, tensor<3xi32>) -> tensor<2x?x1xf32>
  %116 = stablehlo.select %114, %115, %97 : tensor<2x?x1xi1>, tensor<2x?x1xf32>
  %117 = stablehlo.dynamic_broadcast_in_dim %c_7, %11, dims = [] : (tensor<i32>, tensor<2xi32>) -> tensor<?x1xi32>
  %118 = stablehlo.and %19, %117 : tensor<?x1xi32>
  %119 = stablehlo.compare NE, %118, %91, SIGNED : (tensor<?x1xi32>, tensor<?x1xi32>) -> tensor<?x1xi1>
  %120 = stablehlo.dynamic_broadcast_in_dim %119, %94, dims = [1, 2] : (tensor<?x1xi1>, tensor<3xi32>) -> tensor<2x?x1xi1>
  %121 = stablehlo.dynamic_broadcast_in_dim %53, %94, dims = [0, 1, 2] : (tensor<2x1x1xf32>, tensor<3xi32>) -> tensor<2x?x1xf32>
  %122 = stablehlo.select %120, %121, %97 : tensor<2x?x1xi1>, tensor<2x?x1xf32>
  %123 = stablehlo.dynamic_broadcast_in_dim %c_8, %11, dims = [] : (tensor<i32>, tensor<2xi32>) -> tensor<?x1xi32>
  %124 = stablehlo.and %19, %123 : tensor<?x1xi32>
  %125 = stablehlo.compare NE, %124, %91, SIGNED : (tensor<?x1xi32>, tensor<?x1xi32>) -> tensor<?x1xi1>
  %126 = stablehlo.dynamic_broadcast_in_dim %125, %94, dims = [1, 2] : (tensor<?x1xi1>, tensor<3xi32>) -> tensor<2x?x1xi1>
  %127 = stablehlo.dynamic_broadcast_in_dim %60, %94, dims = [0, 1, 2] : (tensor<2x1x1xf32>, tensor<3xi32>) -> tensor<2x?x1xf32>
  %128 = stablehlo.select %126, %127, %97 : tensor<2x?x1xi1>, tensor<2x?x1xf32>
  %129 = stablehlo.dynamic_broadcast_in_dim %c_9, %11, dims = [] : (tensor<i32>, tensor<2xi32>) -> tensor<?x1xi32>
  %130 = stablehlo.and %19, %129 : tensor<?x1xi32>
  %131 = stablehlo.compare NE, %130, %91, SIGNED : (tensor<?x1xi32>, tensor<?x1xi32>) -> tensor<?x1xi1>
  %132 = stablehlo.dynamic_broadcast_in_dim %131, %94, dims = [1, 2] : (tensor<?x1xi1>, tensor<3xi32>) -> tensor<2x?x1xi1>
  %133 = stablehlo.dynamic_broadcast_in_dim %67, %94, dims = [0, 1, 2] : (tensor<2x1x1xf32>, tensor<3xi32>) -> tensor<2x?x1xf32>
  %134 = stablehlo.select %132, %133, %97 : tensor<2x?x1xi1>, tensor<2x?x1xf32>
  %135 = stablehlo.dynamic_broadcast_in_dim %c_10, %11, dims = [] : (tensor<i32>, tensor<2xi32>) -> tensor<?x1xi32>
  %136 = stablehlo.and %19, %135 : tensor<?x1xi32>
  %137 = stablehlo.compare NE, %136, %91, SIGNED : (tensor<?x1xi32>, tensor<?x1xi32>) -> tensor<?x1xi1>
  %138 = stablehlo.dynamic_broadcast_in_dim %137, %94, dims = [1, 2] : (tensor<?x1xi1>, tensor<3xi32>) -> tensor<2x?x1xi1>
  %139 = stablehlo.dynamic_broadcast_in_dim %74, %94, dims = [0, 1, 2] : (tensor<2x1x1xf32>, tensor<3xi32>) -> tensor<2x?x1xf32>
  %140 = stablehlo.select %138, %139, %97 : tensor<2x?x1xi1>, tensor<2x?x1xf32>
  %141 = stablehlo.dynamic_broadcast_in_dim %c_11, %11, dims = [] : (tensor<i32>, tensor<2xi32>) -> tensor<?x1xi32>
  %142 = stablehlo.and %19, %141 : tensor<?x1xi32>
  %143 = stablehlo.compare NE, %142, %91, SIGNED : (tensor<?x1xi32>, tensor<?x1xi32>) -> tensor<?x1xi1>
  %144 = stablehlo.dynamic_broadcast_in_dim %143, %94, dims = [1, 2] : (tensor<?x1xi1>, tensor<3xi32>) -> tensor<2x?x1xi1>
  %145 = stablehlo.dynamic_broadcast_in_dim %81, %94, dims = [0, 1, 2] : (tensor<2x1x1xf32>, tensor<3xi32>) -> tensor<2x?x1xf32>
  %146 = stablehlo.select %144, %145, %97 : tensor<2x?x1xi1>, tensor<2x?x1xf32>
  %147 = stablehlo.and %19, %13 : tensor<?x1xi32>
  %148 = stablehlo.compare NE, %147, %91, SIGNED : (tensor<?x1xi32>, tensor<?x1xi32>) -> tensor<?x1xi1>
  %149 = stablehlo.dynamic_broadcast_in_dim %148, %94, dims = [1, 2] : (tensor<?x1xi1>, tensor<3xi32>) -> tensor<2x?x1xi1>
  %150 = stablehlo.dynamic_broadcast_in_dim %88, %94, dims = [0, 1, 2] : (tensor<2x1x1xf32>, tensor<3xi32>) -> tensor<2x?x1xf32>
  %151 = stablehlo.select %149, %150, %97 : tensor<2x?x1xi1>, tensor<2x?x1xf32>
  %152 = stablehlo.multiply %98, %104 : tensor<2x?x1xf32>
  %153 = stablehlo.multiply %152, %110 : tensor<2x?x1xf32>
  %154 = stablehlo.multiply %153, %116 : tensor<2x?x1xf32>
  %155 = stablehlo.multiply %154, %122 : tensor<2x?x1xf32>
  %156 = stablehlo.multiply %155, %128 : tensor<2x?x1xf32>
  %157 = stablehlo.multiply %156, %134 : tensor<2x?x1xf32>
  %158 = stablehlo.multiply %157, %140 : tensor<2x?x1xf32>
  %159 = stablehlo.multiply %158, %146 : tensor<2x?x1xf32>
  %160 = stablehlo.multiply %159, %151 : tensor<2x?x1xf32>
  %161 = stablehlo.concatenate %c, %c_12, %10, %c, dim = 0 : (tensor<1xi32>, tensor<1xi32>, tensor<1xi32>, tensor<1xi32>) -> tensor<4xi32>
  %162 = stablehlo.dynamic_broadcast_in_dim %160, %161, dims = [1, 2, 3] : (tensor<2x?x1xf32>, tensor<4xi32>) -> tensor<1x2x?x1xf32>
  %163 = stablehlo.reshape %0 : (tensor<i32>) -> tensor<1xi32>
  %164 = stablehlo.concatenate %163, %c_12, %10, %c_13, dim = 0 : (tensor<1xi32>, tensor<1xi32>, tensor<1xi32>, tensor<1xi32>) -> tensor<4xi32>
  %165 = stablehlo.dynamic_broadcast_in_dim %162, %164, dims = [0, 1, 2, 3] : (tensor<1x2x?x1xf32>, tensor<4xi32>) -> tensor<?x2x?x4xf32>
  %166 = stablehlo.dynamic_broadcast_in_dim %arg1, %164, dims = [0, 1, 2, 3] : (tensor<?x1x?x4xf32>, tensor<4xi32>) -> tensor<?x2x?x4xf32>
  %167 = stablehlo.multiply %165, %166 : tensor<?x2x?x4xf32>
  %168 = stablehlo.concatenate %c_15, %c_15, %c_15, %c_15, dim = 0 : (tensor<1xi32>, tensor<1xi32>, tensor<1xi32>, tensor<1xi32>) -> tensor<4xi32>
  %169 = stablehlo.add %16, %c_16 : tensor<i32>
  %170 = stablehlo.divide %169, %c_0 : tensor<i32>
  %171 = stablehlo.sign %169 : tensor<i32>
  %172 = stablehlo.sign %c_0 : tensor<i32>
  %173 = stablehlo.compare NE, %171, %172, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
  %174 = stablehlo.remainder %169, %c_0 : tensor<i32>
  %175 = stablehlo.compare NE, %174, %c_3, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
  %176 = stablehlo.and %173, %175 : tensor<i1>
  %177 = stablehlo.subtract %170, %c_21 : tensor<i32>
  %178 = stablehlo.select %176, %177, %170 : tensor<i1>, tensor<i32>
  %179 = stablehlo.multiply %178, %c_0 : tensor<i32>
  %180 = stablehlo.multiply %16, %c_17 : tensor<i32>
  %181 = stablehlo.add %179, %180 : tensor<i32>
  %182 = stablehlo.reshape %181 : (tensor<i32>) -> tensor<1xi32>
  %183 = stablehlo.concatenate %c_15, %c_15, %182, %c_15, dim = 0 : (tensor<1xi32>, tensor<1xi32>, tensor<1xi32>, tensor<1xi32>) -> tensor<4xi32>
  %184 = stablehlo.dynamic_pad %arg0, %cst_14, %168, %183, %168 : (tensor<?x2x?x8xf32>, tensor<f32>, tensor<4xi32>, tensor<4xi32>, tensor<4xi32>) -> tensor<?x2x?x8xf32>
  %185 = stablehlo.reshape %178 : (tensor<i32>) -> tensor<1xi32>
  %186 = stablehlo.concatenate %163, %c_12, %185, %c_18, %c_19, dim = 0 : (tensor<1xi32>, tensor<1xi32>, tensor<1xi32>, tensor<1xi32>, tensor<1xi32>) -> tensor<5xi32>
  %187 = stablehlo.dynamic_reshape %184, %186 : (tensor<?x2x?x8xf32>, tensor<5xi32>) -> tensor<?x2x?x512x8xf32>
  %188 = stablehlo.dynamic_pad %167, %cst_14, %168, %183, %168 : (tensor<?x2x?x4xf32>, tensor<f32>, tensor<4xi32>, tensor<4xi32>, tensor<4xi32>) -> tensor<?x2x?x4xf32>
  %189 = stablehlo.concatenate %163, %c_12, %185, %c_18, %c_13, dim = 0 : (tensor<1xi32>, tensor<1xi32>, tensor<1xi32>, tensor<1xi32>, tensor<1xi32>) -> tensor<5xi32>
  %190 = stablehlo.dynamic_reshape %188, %189 : (tensor<?x2x?x4xf32>, tensor<5xi32>) -> tensor<?x2x?x512x4xf32>
  %191 = stablehlo.dot_general %187, %190, batching_dims = [0, 1, 2] x [0, 1, 2], contracting_dims = [3] x [3], precision = [HIGHEST, HIGHEST] : (tensor<?x2x?x512x8xf32>, tensor<?x2x?x512x4xf32>) -> tensor<?x2x?x8x4xf32>
  %192 = stablehlo.dynamic_iota %185, dim = 0 : (tensor<1xi32>) -> tensor<?xi32>
  %193 = stablehlo.dynamic_broadcast_in_dim %c_0, %185, dims = [] : (tensor<i32>, tensor<1xi32>) -> tensor<?xi32>
  %194 = stablehlo.multiply %193, %192 : tensor<?xi32>
  %195 = stablehlo.dynamic_broadcast_in_dim %16, %185, dims = [] : (tensor<i32>, tensor<1xi32>) -> tensor<?xi32>
  %196 = stablehlo.subtract %195, %194 : tensor<?xi32>
  %197 = stablehlo.minimum %193, %196 : tensor<?xi32>
  %198 = stablehlo.reshape %arg3 : (tensor<2xf32>) -> tensor<2x1xf32>
  %199 = stablehlo.abs %198 : tensor<2x1xf32>
  %200 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f32>) -> tensor<2x1xf32>
  %201 = stablehlo.subtract %199, %200 : tensor<2x1xf32>
  %202 = stablehlo.broadcast_in_dim %cst_1, dims = [] : (tensor<f32>) -> tensor<2x1xf32>
  %203 = stablehlo.add %202, %201 : tensor<2x1xf32>
  %204 = stablehlo.multiply %201, %203 : tensor<2x1xf32>
  %205 = stablehlo.abs %204 : tensor<2x1xf32>
  %206 = stablehlo.broadcast_in_dim %cst_2, dims = [] : (tensor<f32>) -> tensor<2x1xf32>
  %207 = stablehlo.compare LT, %205, %206, FLOAT : (tensor<2x1xf32>, tensor<2x1xf32>) -> tensor<2x1xi1>
  %208 = stablehlo.add %200, %204 : tensor<2x1xf32>
  %209 = stablehlo.multiply %198, %198 : tensor<2x1xf32>
  %210 = stablehlo.select %207, %208, %209 : tensor<2x1xi1>, tensor<2x1xf32>
  %211 = stablehlo.add %202, %204 : tensor<2x1xf32>
  %212 = stablehlo.multiply %204, %211 : tensor<2x1xf32>
  %213 = stablehlo.abs %212 : tensor<2x1xf32>
  %214 = stablehlo.compare LT, %213, %206, FLOAT : (tensor<2x1xf32>, tensor<2x1xf32>) -> tensor<2x1xi1>
  %215 = stablehlo.add %200, %212 : tensor<2x1xf32>
  %216 = stablehlo.multiply %210, %210 : tensor<2x1xf32>
  %217 = stablehlo.select %214, %215, %216 : tensor<2x1xi1>, tensor<2x1xf32>
  %218 = stablehlo.add %202, %212 : tensor<2x1xf32>
  %219 = stablehlo.multiply %212, %218 : tensor<2x1xf32>
  %220 = stablehlo.abs %219 : tensor<2x1xf32>
  %221 = stablehlo.compare LT, %220, %206, FLOAT : (tensor<2x1xf32>, tensor<2x1xf32>) -> tensor<2x1xi1>
  %222 = stablehlo.add %200, %219 : tensor<2x1xf32>
  %223 = stablehlo.multiply %217, %217 : tensor<2x1xf32>
  %224 = stablehlo.select %221, %222, %223 : tensor<2x1xi1>, tensor<2x1xf32>
  %225 = stablehlo.add %202, %219 : tensor<2x1xf32>
  %226 = stablehlo.multiply %219, %225 : tensor<2x1xf32>
  %227 = stablehlo.abs %226 : tensor<2x1xf32>
  %228 = stablehlo.compare LT, %227, %206, FLOAT : (tensor<2x1xf32>, tensor<2x1xf32>) -> tensor<2x1xi1>
  %229 = stablehlo.add %200, %226 : tensor<2x1xf32>
  %230 = stablehlo.multiply %224, %224 : tensor<2x1xf32>
  %231 = stablehlo.select %228, %229, %230 : tensor<2x1xi1>, tensor<2x1xf32>
  %232 = stablehlo.add %202, %226 : tensor<2x1xf32>
  %233 = stablehlo.multiply %226, %232 : tensor<2x1xf32>
  %234 = stablehlo.abs %233 : tensor<2x1xf32>
  %235 = stablehlo.compare LT, %234, %206, FLOAT : (tensor<2x1xf32>, tensor<2x1xf32>) -> tensor<2x1xi1>
  %236 = stablehlo.add %200, %233 : tensor<2x1xf32>
  %237 = stablehlo.multiply %231, %231 : tensor<2x1xf32>
  %238 = stablehlo.select %235, %236, %237 : tensor<2x1xi1>, tensor<2x1xf32>
  %239 = stablehlo.add %202, %233 : tensor<2x1xf32>
  %240 = stablehlo.multiply %233, %239 : tensor<2x1xf32>
  %241 = stablehlo.abs %240 : tensor<2x1xf32>
  %242 = stablehlo.compare LT, %241, %206, FLOAT : (tensor<2x1xf32>, tensor<2x1xf32>) -> tensor<2x1xi1>
  %243 = stablehlo.add %200, %240 : tensor<2x1xf32>
  %244 = stablehlo.multiply %238, %238 : tensor<2x1xf32>
  %245 = stablehlo.select %242, %243, %244 : tensor<2x1xi1>, tensor<2x1xf32>
  %246 = stablehlo.add %202, %240 : tensor<2x1xf32>
  %247 = stablehlo.multiply %240, %246 : tensor<2x1xf32>
  %248 = stablehlo.abs %247 : tensor<2x1xf32>
  %249 = stablehlo.compare LT, %248, %206, FLOAT : (tensor<2x1xf32>, tensor<2x1xf32>) -> tensor<2x1xi1>
  %250 = stablehlo.add %200, %247 : tensor<2x1xf32>
  %251 = stablehlo.multiply %245, %245 : tensor<2x1xf32>
  %252 = stablehlo.select %249, %250, %251 : tensor<2x1xi1>, tensor<2x1xf32>
  %253 = stablehlo.add %202, %247 : tensor<2x1xf32>
  %254 = stablehlo.multiply %247, %253 : tensor<2x1xf32>
  %255 = stablehlo.abs %254 : tensor<2x1xf32>
  %256 = stablehlo.compare LT, %255, %206, FLOAT : (tensor<2x1xf32>, tensor<2x1xf32>) -> tensor<2x1xi1>
  %257 = stablehlo.add %200, %254 : tensor<2x1xf32>
  %258 = stablehlo.multiply %252, %252 : tensor<2x1xf32>
  %259 = stablehlo.select %256, %257, %258 : tensor<2x1xi1>, tensor<2x1xf32>
  %260 = stablehlo.add %202, %254 : tensor<2x1xf32>
  %261 = stablehlo.multiply %254, %260 : tensor<2x1xf32>
  %262 = stablehlo.abs %261 : tensor<2x1xf32>
  %263 = stablehlo.compare LT, %262, %206, FLOAT : (tensor<2x1xf32>, tensor<2x1xf32>) -> tensor<2x1xi1>
  %264 = stablehlo.add %200, %261 : tensor<2x1xf32>
  %265 = stablehlo.multiply %259, %259 : tensor<2x1xf32>
  %266 = stablehlo.select %263, %264, %265 : tensor<2x1xi1>, tensor<2x1xf32>
  %267 = stablehlo.dynamic_broadcast_in_dim %c_21, %185, dims = [] : (tensor<i32>, tensor<1xi32>) -> tensor<?xi32>
  %268 = stablehlo.and %197, %267 : tensor<?xi32>
  %269 = stablehlo.dynamic_broadcast_in_dim %c_3, %185, dims = [] : (tensor<i32>, tensor<1xi32>) -> tensor<?xi32>
  %270 = stablehlo.compare NE, %268, %269, SIGNED : (tensor<?xi32>, tensor<?xi32>) -> tensor<?xi1>
  %271 = stablehlo.concatenate %c_12, %185, dim = 0 : (tensor<1xi32>, tensor<1xi32>) -> tensor<2xi32>
  %272 = stablehlo.dynamic_broadcast_in_dim %270, %271, dims = [1] : (tensor<?xi1>, tensor<2xi32>) -> tensor<2x?xi1>
  %273 = stablehlo.dynamic_broadcast_in_dim %198, %271, dims = [0, 1] : (tensor<2x1xf32>, tensor<2xi32>) -> tensor<2x?xf32>
  %274 = stablehlo.dynamic_broadcast_in_dim %93, %271, dims = [] : (tensor<f32>, tensor<2xi32>) -> tensor<2x?xf32>
  %275 = stablehlo.select %272, %273, %274 : tensor<2x?xi1>, tensor<2x?xf32>
  %276 = stablehlo.dynamic_broadcast_in_dim %c_4, %185, dims = [] : (tensor<i32>, tensor<1xi32>) -> tensor<?xi32>
  %277 = stablehlo.and %197, %276 : tensor<?xi32>
  %278 = stablehlo.compare NE, %277, %269, SIGNED : (tensor<?xi32>, tensor<?xi32>) -> tensor<?xi1>
  %279 = stablehlo.dynamic_broadcast_in_dim %278, %271, dims = [1] : (tensor<?xi1>, tensor<2xi32>) -> tensor<2x?xi1>
  %280 = stablehlo.dynamic_broadcast_in_dim %210, %271, dims = [0, 1] : (tensor<2x1xf32>, tensor<2xi32>) -> tensor<2x?xf32>
  %281 = stablehlo.select %279, %280, %274 : tensor<2x?xi1>, tensor<2x?xf32>
  %282 = stablehlo.dynamic_broadcast_in_dim %c_5, %185, dims = [] : (tensor<i32>, tensor<1xi32>) -> tensor<?xi32>
  %283 = stablehlo.and %197, %282 : tensor<?xi32>
  %284 = stablehlo.compare NE, %283, %269, SIGNED : (tensor<?xi32>, tensor<?xi32>) -> tensor<?xi1>
  %285 = stablehlo.dynamic_broadcast_in_dim %284, %271, dims = [1] : (tensor<?xi1>, tensor<2xi32>) -> tensor<2x?xi1>
  %286 = stablehlo.dynamic_broadcast_in_dim %217, %271, dims = [0, 1] : (tensor<2x1xf32>, tensor<2xi32>) -> tensor<2x?xf32>
  %287 = stablehlo.select %285, %286, %274 : tensor<2x?xi1>, tensor<2x?xf32>
  %288 = stablehlo.dynamic_broadcast_in_dim %c_6, %185, dims = [] : (tensor<i32>, tensor<1xi32>) -> tensor<?xi32>
  %289 = stablehlo.and %197, %288 : tensor<?xi32>
  %290 = stablehlo.compare NE, %289, %269, SIGNED : (tensor<?xi32>, tensor<?xi32>) -> tensor<?xi1>
  %291 = stablehlo.dynamic_broadcast_in_dim %290, %271, dims = [1] : (tensor<?xi1>, tensor<2xi32>) -> tensor<2x?xi1>
  %292 = stablehlo.dynamic_broadcast_in_dim %224, %271, dims = [0, 1] : (tensor<2x1xf32>, tensor<2xi32>) -> tensor<2x?xf32>
  %293 = stablehlo.select %291, %292, %274 : tensor<2x?xi1>, tensor<2x?xf32>
  %294 = stablehlo.dynamic_broadcast_in_dim %c_7, %185, dims = [] : (tensor<i32>, tensor<1xi32>) -> tensor<?xi32>
  %295 = stablehlo.and %197, %294 : tensor<?xi32>
  %296 = stablehlo.compare NE, %295, %269, SIGNED : (tensor<?xi32>, tensor<?xi32>) -> tensor<?xi1>
  %297 = stablehlo.dynamic_broadcast_in_dim %296, %271, dims = [1] : (tensor<?xi1>, tensor<2xi32>) -> tensor<2x?xi1>
  %298 = stablehlo.dynamic_broadcast_in_dim %231, %271, dims = [0, 1] : (tensor<2x1xf32>, tensor<2xi32>) -> tensor<2x?xf32>
  %299 = stablehlo.select %297, %298, %274 : tensor<2x?xi1>, tensor<2x?xf32>
  %300 = stablehlo.dynamic_broadcast_in_dim %c_8, %185, dims = [] : (tensor<i32>, tensor<1xi32>) -> tensor<?xi32>
  %301 = stablehlo.and %197, %300 : tensor<?xi32>
  %302 = stablehlo.compare NE, %301, %269, SIGNED : (tensor<?xi32>, tensor<?xi32>) -> tensor<?xi1>
  %303 = stablehlo.dynamic_broadcast_in_dim %302, %271, dims = [1] : (tensor<?xi1>, tensor<2xi32>) -> tensor<2x?xi1>
  %304 = stablehlo.dynamic_broadcast_in_dim %238, %271, dims = [0, 1] : (tensor<2x1xf32>, tensor<2xi32>) -> tensor<2x?xf32>
  %305 = stablehlo.select %303, %304, %274 : tensor<2x?xi1>, tensor<2x?xf32>
  %306 = stablehlo.dynamic_broadcast_in_dim %c_9, %185, dims = [] : (tensor<i32>, tensor<1xi32>) -> tensor<?xi32>
  %307 = stablehlo.and %197, %306 : tensor<?xi32>
  %308 = stablehlo.compare NE, %307, %269, SIGNED : (tensor<?xi32>, tensor<?xi32>) -> tensor<?xi1>
  %309 = stablehlo.dynamic_broadcast_in_dim %308, %271, dims = [1] : (tensor<?xi1>, tensor<2xi32>) -> tensor<2x?xi1>
  %310 = stablehlo.dynamic_broadcast_in_dim %245, %271, dims = [0, 1] : (tensor<2x1xf32>, tensor<2xi32>) -> tensor<2x?xf32>
  %311 = stablehlo.select %309, %310, %274 : tensor<2x?xi1>, tensor<2x?xf32>
  %312 = stablehlo.dynamic_broadcast_in_dim %c_10, %185, dims = [] : (tensor<i32>, tensor<1xi32>) -> tensor<?xi32>
  %313 = stablehlo.and %197, %312 : tensor<?xi32>
  %314 = stablehlo.compare NE, %313, %269, SIGNED : (tensor<?xi32>, tensor<?xi32>) -> tensor<?xi1>
  %315 = stablehlo.dynamic_broadcast_in_dim %314, %271, dims = [1] : (tensor<?xi1>, tensor<2xi32>) -> tensor<2x?xi1>
  %316 = stablehlo.dynamic_broadcast_in_dim %252, %271, dims = [0, 1] : (tensor<2x1xf32>, tensor<2xi32>) -> tensor<2x?xf32>
  %317 = stablehlo.select %315, %316, %274 : tensor<2x?xi1>, tensor<2x?xf32>
  %318 = stablehlo.dynamic_broadcast_in_dim %c_11, %185, dims = [] : (tensor<i32>, tensor<1xi32>) -> tensor<?xi32>
  %319 = stablehlo.and %197, %318 : tensor<?xi32>
  %320 = stablehlo.compare NE, %319, %269, SIGNED : (tensor<?xi32>, tensor<?xi32>) -> tensor<?xi1>
  %321 = stablehlo.dynamic_broadcast_in_dim %320, %271, dims = [1] : (tensor<?xi1>, tensor<2xi32>) -> tensor<2x?xi1>
  %322 = stablehlo.dynamic_broadcast_in_dim %259, %271, dims = [0, 1] : (tensor<2x1xf32>, tensor<2xi32>) -> tensor<2x?xf32>
  %323 = stablehlo.select %321, %322, %274 : tensor<2x?xi1>, tensor<2x?xf32>
  %324 = stablehlo.and %197, %193 : tensor<?xi32>
  %325 = stablehlo.compare NE, %324, %269, SIGNED : (tensor<?xi32>, tensor<?xi32>) -> tensor<?xi1>
  %326 = stablehlo.dynamic_broadcast_in_dim %325, %271, dims = [1] : (tensor<?xi1>, tensor<2xi32>) -> tensor<2x?xi1>
  %327 = stablehlo.dynamic_broadcast_in_dim %266, %271, dims = [0, 1] : (tensor<2x1xf32>, tensor<2xi32>) -> tensor<2x?xf32>
  %328 = stablehlo.select %326, %327, %274 : tensor<2x?xi1>, tensor<2x?xf32>
  %329 = stablehlo.multiply %275, %281 : tensor<2x?xf32>
  %330 = stablehlo.multiply %329, %287 : tensor<2x?xf32>
  %331 = stablehlo.multiply %330, %293 : tensor<2x?xf32>
  %332 = stablehlo.multiply %331, %299 : tensor<2x?xf32>
  %333 = stablehlo.multiply %332, %305 : tensor<2x?xf32>
  %334 = stablehlo.multiply %333, %311 : tensor<2x?xf32>
  %335 = stablehlo.multiply %334, %317 : tensor<2x?xf32>
  %336 = stablehlo.multiply %335, %323 : tensor<2x?xf32>
  %337 = stablehlo.multiply %336, %328 : tensor<2x?xf32>
  %338 = stablehlo.transpose %337, dims = [1, 0] : (tensor<2x?xf32>) -> tensor<?x2xf32>
  %339 = stablehlo.transpose %191, dims = [2, 0, 1, 3, 4] : (tensor<?x2x?x8x4xf32>) -> tensor<?x?x2x8x4xf32>
  %340 = stablehlo.concatenate %185, %163, %c_12, %c_19, %c_13, dim = 0 : (tensor<1xi32>, tensor<1xi32>, tensor<1xi32>, tensor<1xi32>, tensor<1xi32>) -> tensor<5xi32>
  %341 = stablehlo.dynamic_broadcast_in_dim %cst_14, %340, dims = [] : (tensor<f32>, tensor<5xi32>) -> tensor<?x?x2x8x4xf32>
  %342:5 = stablehlo.while(%iterArg = %338, %iterArg_22 = %339, %iterArg_23 = %c_3, %iterArg_24 = %arg2, %iterArg_25 = %341) : tensor<?x2xf32>, tensor<?x?x2x8x4xf32>, tensor<i32>, tensor<?x2x8x4xf32>, tensor<?x?x2x8x4xf32>
  cond {
    %513 = stablehlo.compare LT, %iterArg_23, %178, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %513 : tensor<i1>
  } do {
    %513 = stablehlo.dynamic_slice %iterArg, %iterArg_23, %c_3, sizes = [1, 2] : (tensor<?x2xf32>, tensor<i32>, tensor<i32>) -> tensor<1x2xf32>
    %514 = stablehlo.reshape %513 : (tensor<1x2xf32>) -> tensor<2xf32>
    %515 = stablehlo.concatenate %c, %163, %c_12, %c_19, %c_13, dim = 0 : (tensor<1xi32>, tensor<1xi32>, tensor<1xi32>, tensor<1xi32>, tensor<1xi32>) -> tensor<5xi32>
    %516 = stablehlo.concatenate %c_15, %c_15, %c_15, %c_15, %c_15, dim = 0 : (tensor<1xi32>, tensor<1xi32>, tensor<1xi32>, tensor<1xi32>, tensor<1xi32>) -> tensor<5xi32>
    %517 = stablehlo.reshape %iterArg_23 : (tensor<i32>) -> tensor<1xi32>
    %518 = stablehlo.reshape %c_3 : (tensor<i32>) -> tensor<1xi32>
    %519 = stablehlo.concatenate %517, %518, %518, %518, %518, dim = 0 : (tensor<1xi32>, tensor<1xi32>, tensor<1xi32>, tensor<1xi32>, tensor<1xi32>) -> tensor<5xi32>
    %520 = stablehlo.subtract %340, %515 : tensor<5xi32>
    %521 = stablehlo.clamp %516, %519, %520 : tensor<5xi32>
    %522 = stablehlo.add %521, %515 : tensor<5xi32>
    %523 = stablehlo.concatenate %c, %c, %c, %c, %c, dim = 0 : (tensor<1xi32>, tensor<1xi32>, tensor<1xi32>, tensor<1xi32>, tensor<1xi32>) -> tensor<5xi32>
    %524 = stablehlo.real_dynamic_slice %iterArg_22, %521, %522, %523 : (tensor<?x?x2x8x4xf32>, tensor<5xi32>, tensor<5xi32>, tensor<5xi32>) -> tensor<1x?x2x8x4xf32>
    %525 = stablehlo.concatenate %163, %c_12, %c_19, %c_13, dim = 0 : (tensor<1xi32>, tensor<1xi32>, tensor<1xi32>, tensor<1xi32>) -> tensor<4xi32>
    %526 = stablehlo.dynamic_reshape %524, %525 : (tensor<1x?x2x8x4xf32>, tensor<4xi32>) -> tensor<?x2x8x4xf32>
    %527 = stablehlo.broadcast_in_dim %514, dims = [0] : (tensor<2xf32>) -> tensor<2x1x1xf32>
    %528 = stablehlo.broadcast_in_dim %527, dims = [1, 2, 3] : (tensor<2x1x1xf32>) -> tensor<1x2x1x1xf32>
    %529 = stablehlo.dynamic_broadcast_in_dim %528, %525, dims = [0, 1, 2, 3] : (tensor<1x2x1x1xf32>, tensor<4xi32>) -> tensor<?x2x8x4xf32>
    %530 = stablehlo.multiply %529, %iterArg_24 : tensor<?x2x8x4xf32>
    %531 = stablehlo.add %530, %526 : tensor<?x2x8x4xf32>
    %532 = stablehlo.dynamic_broadcast_in_dim %iterArg_24, %515, dims = [1, 2, 3, 4] : (tensor<?x2x8x4xf32>, tensor<5xi32>) -> tensor<1x?x2x8x4xf32>
    %533 = stablehlo.dynamic_update_slice %iterArg_25, %532, %iterArg_23, %c_3, %c_3, %c_3, %c_3 : (tensor<?x?x2x8x4xf32>, tensor<1x?x2x8x4xf32>, tensor<i32>, tensor<i32>, tensor<i32>, tensor<i32>, tensor<i32>) -> tensor<?x?x2x8x4xf32>
    %534 = stablehlo.add %iterArg_23, %c_21 : tensor<i32>
    stablehlo.return %iterArg, %iterArg_22, %534, %531, %533 : tensor<?x2xf32>, tensor<?x?x2x8x4xf32>, tensor<i32>, tensor<?x2x8x4xf32>, tensor<?x?x2x8x4xf32>
  }
  %343 = stablehlo.transpose %342#4, dims = [1, 2, 0, 3, 4] : (tensor<?x?x2x8x4xf32>) -> tensor<?x2x?x8x4xf32>
  %344 = stablehlo.iota dim = 0 : tensor<512xi32>
  %345 = stablehlo.broadcast_in_dim %344, dims = [1] : (tensor<512xi32>) -> tensor<1x512xi32>
  %346 = stablehlo.concatenate %10, %c_18, dim = 0 : (tensor<1xi32>, tensor<1xi32>) -> tensor<2xi32>
  %347 = stablehlo.dynamic_broadcast_in_dim %14, %346, dims = [0, 1] : (tensor<?x1xi32>, tensor<2xi32>) -> tensor<?x512xi32>
  %348 = stablehlo.dynamic_broadcast_in_dim %345, %346, dims = [0, 1] : (tensor<1x512xi32>, tensor<2xi32>) -> tensor<?x512xi32>
  %349 = stablehlo.subtract %347, %348 : tensor<?x512xi32>
  %350 = stablehlo.dynamic_broadcast_in_dim %c_3, %346, dims = [] : (tensor<i32>, tensor<2xi32>) -> tensor<?x512xi32>
  %351 = stablehlo.maximum %349, %350 : tensor<?x512xi32>
  %352 = stablehlo.compare GT, %351, %350, SIGNED : (tensor<?x512xi32>, tensor<?x512xi32>) -> tensor<?x512xi1>
  %353 = stablehlo.dynamic_broadcast_in_dim %c_21, %346, dims = [] : (tensor<i32>, tensor<2xi32>) -> tensor<?x512xi32>
  %354 = stablehlo.subtract %351, %353 : tensor<?x512xi32>
  %355 = stablehlo.maximum %354, %350 : tensor<?x512xi32>
  %356 = stablehlo.and %355, %353 : tensor<?x512xi32>
  %357 = stablehlo.compare NE, %356, %350, SIGNED : (tensor<?x512xi32>, tensor<?x512xi32>) -> tensor<?x512xi1>
  %358 = stablehlo.concatenate %c_12, %10, %c_18, dim = 0 : (tensor<1xi32>, tensor<1xi32>, tensor<1xi32>) -> tensor<3xi32>
  %359 = stablehlo.dynamic_broadcast_in_dim %357, %358, dims = [1, 2] : (tensor<?x512xi1>, tensor<3xi32>) -> tensor<2x?x512xi1>
  %360 = stablehlo.dynamic_broadcast_in_dim %20, %358, dims = [0, 1, 2] : (tensor<2x1x1xf32>, tensor<3xi32>) -> tensor<2x?x512xf32>
  %361 = stablehlo.dynamic_broadcast_in_dim %93, %358, dims = [] : (tensor<f32>, tensor<3xi32>) -> tensor<2x?x512xf32>
  %362 = stablehlo.select %359, %360, %361 : tensor<2x?x512xi1>, tensor<2x?x512xf32>
  %363 = stablehlo.dynamic_broadcast_in_dim %c_4, %346, dims = [] : (tensor<i32>, tensor<2xi32>) -> tensor<?x512xi32>
  %364 = stablehlo.and %355, %363 : tensor<?x512xi32>
  %365 = stablehlo.compare NE, %364, %350, SIGNED : (tensor<?x512xi32>, tensor<?x512xi32>) -> tensor<?x512xi1>
  %366 = stablehlo.dynamic_broadcast_in_dim %365, %358, dims = [1, 2] : (tensor<?x512xi1>, tensor<3xi32>) -> tensor<2x?x512xi1>
  %367 = stablehlo.dynamic_broadcast_in_dim %32, %358, dims = [0, 1, 2] : (tensor<2x1x1xf32>, tensor<3xi32>) -> tensor<2x?x512xf32>
  %368 = stablehlo.select %366, %367, %361 : tensor<2x?x512xi1>, tensor<2x?x512xf32>
  %369 = stablehlo.dynamic_broadcast_in_dim %c_5, %346, dims = [] : (tensor<i32>, tensor<2xi32>) -> tensor<?x512xi32>
  %370 = stablehlo.and %355, %369 : tensor<?x512xi32>
  %371 = stablehlo.compare NE, %370, %350, SIGNED : (tensor<?x512xi32>, tensor<?x512xi32>) -> tensor<?x512xi1>
  %372 = stablehlo.dynamic_broadcast_in_dim %371, %358, dims = [1, 2] : (tensor<?x512xi1>, tensor<3xi32>) -> tensor<2x?x512xi1>
  %373 = stablehlo.dynamic_broadcast_in_dim %39, %358, dims = [0, 1, 2] : (tensor<2x1x1xf32>, tensor<3xi32>) -> tensor<2x?x512xf32>
  %374 = stablehlo.select %372, %373, %361 : tensor<2x?x512xi1>, tensor<2x?x512xf32>
  %375 = stablehlo.dynamic_broadcast_in_dim %c_6, %346, dims = [] : (tensor<i32>, tensor<2xi32>) -> tensor<?x512xi32>
  %376 = stablehlo.and %355, %375 : tensor<?x512xi32>
  %377 = stablehlo.compare NE, %376, %350, SIGNED : (tensor<?x512xi32>, tensor<?x512xi32>) -> tensor<?x512xi1>
  %378 = stablehlo.dynamic_broadcast_in_dim %377, %358, dims = [1, 2] : (tensor<?x512xi1>, tensor<3xi32>) -> tensor<2x?x512xi1>
  %379 = stablehlo.dynamic_broadcast_in_dim %46, %358, dims = [0, 1, 2] : (tensor<2x1x1xf32>, tensor<3xi32>) -> tensor<2x?x512xf32>
  %380 = stablehlo.select %378, %379, %361 : tensor<2x?x512xi1>, tensor<2x?x512xf32>
  %381 = stablehlo.dynamic_broadcast_in_dim %c_7, %346, dims = [] : (tensor<i32>, tensor<2xi32>) -> tensor<?x512xi32>
  %382 = stablehlo.and %355, %381 : tensor<?x512xi32>
  %383 = stablehlo.compare NE, %382, %350, SIGNED : (tensor<?x512xi32>, tensor<?x512xi32>) -> tensor<?x512xi1>
  %384 = stablehlo.dynamic_broadcast_in_dim %383, %358, dims = [1, 2] : (tensor<?x512xi1>, tensor<3xi32>) -> tensor<2x?x512xi1>
  %385 = stablehlo.dynamic_broadcast_in_dim %53, %358, dims = [0, 1, 2] : (tensor<2x1x1xf32>, tensor<3xi32>) -> tensor<2x?x512xf32>
  %386 = stablehlo.select %384, %385, %361 : tensor<2x?x512xi1>, tensor<2x?x512xf32>
  %387 = stablehlo.dynamic_broadcast_in_dim %c_8, %346, dims = [] : (tensor<i32>, tensor<2xi32>) -> tensor<?x512xi32>
  %388 = stablehlo.and %355, %387 : tensor<?x512xi32>
  %389 = stablehlo.compare NE, %388, %350, SIGNED : (tensor<?x512xi32>, tensor<?x512xi32>) -> tensor<?x512xi1>
  %390 = stablehlo.dynamic_broadcast_in_dim %389, %358, dims = [1, 2] : (tensor<?x512xi1>, tensor<3xi32>) -> tensor<2x?x512xi1>
  %391 = stablehlo.dynamic_broadcast_in_dim %60, %358, dims = [0, 1, 2] : (tensor<2x1x1xf32>, tensor<3xi32>) -> tensor<2x?x512xf32>
  %392 = stablehlo.select %390, %391, %361 : tensor<2x?x512xi1>, tensor<2x?x512xf32>
  %393 = stablehlo.dynamic_broadcast_in_dim %c_9, %346, dims = [] : (tensor<i32>, tensor<2xi32>) -> tensor<?x512xi32>
  %394 = stablehlo.and %355, %393 : tensor<?x512xi32>
  %395 = stablehlo.compare NE, %394, %350, SIGNED : (tensor<?x512xi32>, tensor<?x512xi32>) -> tensor<?x512xi1>
  %396 = stablehlo.dynamic_broadcast_in_dim %395, %358, dims = [1, 2] : (tensor<?x512xi1>, tensor<3xi32>) -> tensor<2x?x512xi1>
  %397 = stablehlo.dynamic_broadcast_in_dim %67, %358, dims = [0, 1, 2] : (tensor<2x1x1xf32>, tensor<3xi32>) -> tensor<2x?x512xf32>
  %398 = stablehlo.select %396, %397, %361 : tensor<2x?x512xi1>, tensor<2x?x512xf32>
  %399 = stablehlo.dynamic_broadcast_in_dim %c_10, %346, dims = [] : (tensor<i32>, tensor<2xi32>) -> tensor<?x512xi32>
  %400 = stablehlo.and %355, %399 : tensor<?x512xi32>
  %401 = stablehlo.compare NE, %400, %350, SIGNED : (tensor<?x512xi32>, tensor<?x512xi32>) -> tensor<?x512xi1>
  %402 = stablehlo.dynamic_broadcast_in_dim %401, %358, dims = [1, 2] : (tensor<?x512xi1>, tensor<3xi32>) -> tensor<2x?x512xi1>
  %403 = stablehlo.dynamic_broadcast_in_dim %74, %358, dims = [0, 1, 2] : (tensor<2x1x1xf32>, tensor<3xi32>) -> tensor<2x?x512xf32>
  %404 = stablehlo.select %402, %403, %361 : tensor<2x?x512xi1>, tensor<2x?x512xf32>
  %405 = stablehlo.dynamic_broadcast_in_dim %c_11, %346, dims = [] : (tensor<i32>, tensor<2xi32>) -> tensor<?x512xi32>
  %406 = stablehlo.and %355, %405 : tensor<?x512xi32>
  %407 = stablehlo.compare NE, %406, %350, SIGNED : (tensor<?x512xi32>, tensor<?x512xi32>) -> tensor<?x512xi1>
  %408 = stablehlo.dynamic_broadcast_in_dim %407, %358, dims = [1, 2] : (tensor<?x512xi1>, tensor<3xi32>) -> tensor<2x?x512xi1>
  %409 = stablehlo.dynamic_broadcast_in_dim %81, %358, dims = [0, 1, 2] : (tensor<2x1x1xf32>, tensor<3xi32>) -> tensor<2x?x512xf32>
  %410 = stablehlo.select %408, %409, %361 : tensor<2x?x512xi1>, tensor<2x?x512xf32>
  %411 = stablehlo.dynamic_broadcast_in_dim %c_0, %346, dims = [] : (tensor<i32>, tensor<2xi32>) -> tensor<?x512xi32>
  %412 = stablehlo.and %355, %411 : tensor<?x512xi32>
  %413 = stablehlo.compare NE, %412, %350, SIGNED : (tensor<?x512xi32>, tensor<?x512xi32>) -> tensor<?x512xi1>
  %414 = stablehlo.dynamic_broadcast_in_dim %413, %358, dims = [1, 2] : (tensor<?x512xi1>, tensor<3xi32>) -> tensor<2x?x512xi1>
  %415 = stablehlo.dynamic_broadcast_in_dim %88, %358, dims = [0, 1, 2] : (tensor<2x1x1xf32>, tensor<3xi32>) -> tensor<2x?x512xf32>
  %416 = stablehlo.select %414, %415, %361 : tensor<2x?x512xi1>, tensor<2x?x512xf32>
  %417 = stablehlo.multiply %362, %368 : tensor<2x?x512xf32>
  %418 = stablehlo.multiply %417, %374 : tensor<2x?x512xf32>
  %419 = stablehlo.multiply %418, %380 : tensor<2x?x512xf32>
  %420 = stablehlo.multiply %419, %386 : tensor<2x?x512xf32>
  %421 = stablehlo.multiply %420, %392 : tensor<2x?x512xf32>
  %422 = stablehlo.multiply %421, %398 : tensor<2x?x512xf32>
  %423 = stablehlo.multiply %422, %404 : tensor<2x?x512xf32>
  %424 = stablehlo.multiply %423, %410 : tensor<2x?x512xf32>
  %425 = stablehlo.multiply %424, %416 : tensor<2x?x512xf32>
  %426 = stablehlo.dot_general %187, %187, batching_dims = [0, 1, 2] x [0, 1, 2], contracting_dims = [4] x [4], precision = [HIGHEST, HIGHEST] : (tensor<?x2x?x512x8xf32>, tensor<?x2x?x512x8xf32>) -> tensor<?x2x?x512x512xf32>
  %427 = stablehlo.reshape %179 : (tensor<i32>) -> tensor<1xi32>
  %428 = stablehlo.concatenate %163, %c_12, %427, %c_18, dim = 0 : (tensor<1xi32>, tensor<1xi32>, tensor<1xi32>, tensor<1xi32>) -> tensor<4xi32>
  %429 = stablehlo.dynamic_reshape %426, %428 : (tensor<?x2x?x512x512xf32>, tensor<4xi32>) -> tensor<?x2x?x512xf32>
  %430 = stablehlo.multiply %178, %c_20 : tensor<i32>
  %431 = stablehlo.add %430, %16 : tensor<i32>
  %432 = stablehlo.reshape %431 : (tensor<i32>) -> tensor<1xi32>
  %433 = stablehlo.concatenate %c_15, %c_15, %432, %c_15, dim = 0 : (tensor<1xi32>, tensor<1xi32>, tensor<1xi32>, tensor<1xi32>) -> tensor<4xi32>
  %434 = stablehlo.dynamic_pad %429, %cst_14, %168, %433, %168 : (tensor<?x2x?x512xf32>, tensor<f32>, tensor<4xi32>, tensor<4xi32>, tensor<4xi32>) -> tensor<?x2x?x512xf32>
  %435 = stablehlo.concatenate %c, %c_12, %10, %c_18, dim = 0 : (tensor<1xi32>, tensor<1xi32>, tensor<1xi32>, tensor<1xi32>) -> tensor<4xi32>
  %436 = stablehlo.dynamic_broadcast_in_dim %425, %435, dims = [1, 2, 3] : (tensor<2x?x512xf32>, tensor<4xi32>) -> tensor<1x2x?x512xf32>
  %437 = stablehlo.concatenate %163, %c_12, %10, %c_18, dim = 0 : (tensor<1xi32>, tensor<1xi32>, tensor<1xi32>, tensor<1xi32>) -> tensor<4xi32>
  %438 = stablehlo.dynamic_broadcast_in_dim %436, %437, dims = [0, 1, 2, 3] : (tensor<1x2x?x512xf32>, tensor<4xi32>) -> tensor<?x2x?x512xf32>
  %439 = stablehlo.multiply %438, %434 : tensor<?x2x?x512xf32>
  %440 = stablehlo.convert %c_3 : (tensor<i32>) -> tensor<f32>
  %441 = stablehlo.dynamic_broadcast_in_dim %352, %437, dims = [2, 3] : (tensor<?x512xi1>, tensor<4xi32>) -> tensor<?x2x?x512xi1>
  %442 = stablehlo.dynamic_broadcast_in_dim %440, %437, dims = [] : (tensor<f32>, tensor<4xi32>) -> tensor<?x2x?x512xf32>
  %443 = stablehlo.select %441, %439, %442 : tensor<?x2x?x512xi1>, tensor<?x2x?x512xf32>
  %444 = stablehlo.broadcast_in_dim %arg3, dims = [0] : (tensor<2xf32>) -> tensor<2x1x1xf32>
  %445 = stablehlo.broadcast_in_dim %444, dims = [1, 2, 3] : (tensor<2x1x1xf32>) -> tensor<1x2x1x1xf32>
  %446 = stablehlo.dynamic_broadcast_in_dim %445, %437, dims = [0, 1, 2, 3] : (tensor<1x2x1x1xf32>, tensor<4xi32>) -> tensor<?x2x?x512xf32>
  %447 = stablehlo.multiply %446, %443 : tensor<?x2x?x512xf32>
  %448 = stablehlo.dynamic_pad %447, %cst_14, %168, %183, %168 : (tensor<?x2x?x512xf32>, tensor<f32>, tensor<4xi32>, tensor<4xi32>, tensor<4xi32>) -> tensor<?x2x?x512xf32>
  %449 = stablehlo.concatenate %163, %c_12, %185, %c_18, %c_18, dim = 0 : (tensor<1xi32>, tensor<1xi32>, tensor<1xi32>, tensor<1xi32>, tensor<1xi32>) -> tensor<5xi32>
  %450 = stablehlo.dynamic_reshape %448, %449 : (tensor<?x2x?x512xf32>, tensor<5xi32>) -> tensor<?x2x?x512x512xf32>
  %451 = stablehlo.dynamic_pad %166, %cst_14, %168, %183, %168 : (tensor<?x2x?x4xf32>, tensor<f32>, tensor<4xi32>, tensor<4xi32>, tensor<4xi32>) -> tensor<?x2x?x4xf32>
  %452 = stablehlo.dynamic_reshape %451, %189 : (tensor<?x2x?x4xf32>, tensor<5xi32>) -> tensor<?x2x?x512x4xf32>
  %453 = stablehlo.dot_general %450, %452, batching_dims = [0, 1, 2] x [0, 1, 2], contracting_dims = [4] x [3], precision = [HIGHEST, HIGHEST] : (tensor<?x2x?x512x512xf32>, tensor<?x2x?x512x4xf32>) -> tensor<?x2x?x512x4xf32>
  %454 = stablehlo.dot_general %187, %343, batching_dims = [0, 1, 2] x [0, 1, 2], contracting_dims = [4] x [3], precision = [HIGHEST, HIGHEST] : (tensor<?x2x?x512x8xf32>, tensor<?x2x?x8x4xf32>) -> tensor<?x2x?x512x4xf32>
  %455 = stablehlo.concatenate %163, %c_12, %427, %c_13, dim = 0 : (tensor<1xi32>, tensor<1xi32>, tensor<1xi32>, tensor<1xi32>) -> tensor<4xi32>
  %456 = stablehlo.dynamic_reshape %454, %455 : (tensor<?x2x?x512x4xf32>, tensor<4xi32>) -> tensor<?x2x?x4xf32>
  %457 = stablehlo.dynamic_pad %456, %cst_14, %168, %433, %168 : (tensor<?x2x?x4xf32>, tensor<f32>, tensor<4xi32>, tensor<4xi32>, tensor<4xi32>) -> tensor<?x2x?x4xf32>
  %458 = stablehlo.and %14, %89 : tensor<?x1xi32>
  %459 = stablehlo.compare NE, %458, %91, SIGNED : (tensor<?x1xi32>, tensor<?x1xi32>) -> tensor<?x1xi1>
  %460 = stablehlo.dynamic_broadcast_in_dim %459, %94, dims = [1, 2] : (tensor<?x1xi1>, tensor<3xi32>) -> tensor<2x?x1xi1>
  %461 = stablehlo.select %460, %96, %97 : tensor<2x?x1xi1>, tensor<2x?x1xf32>
  %462 = stablehlo.and %14, %99 : tensor<?x1xi32>
  %463 = stablehlo.compare NE, %462, %91, SIGNED : (tensor<?x1xi32>, tensor<?x1xi32>) -> tensor<?x1xi1>
  %464 = stablehlo.dynamic_broadcast_in_dim %463, %94, dims = [1, 2] : (tensor<?x1xi1>, tensor<3xi32>) -> tensor<2x?x1xi1>
  %465 = stablehlo.select %464, %103, %97 : tensor<2x?x1xi1>, tensor<2x?x1xf32>
  %466 = stablehlo.and %14, %105 : tensor<?x1xi32>
  %467 = stablehlo.compare NE, %466, %91, SIGNED : (tensor<?x1xi32>, tensor<?x1xi32>) -> tensor<?x1xi1>
  %468 = stablehlo.dynamic_broadcast_in_dim %467, %94, dims = [1, 2] : (tensor<?x1xi1>, tensor<3xi32>) -> tensor<2x?x1xi1>
  %469 = stablehlo.select %468, %109, %97 : tensor<2x?x1xi1>, tensor<2x?x1xf32>
  %470 = stablehlo.and %14, %111 : tensor<?x1xi32>
  %471 = stablehlo.compare NE, %470, %91, SIGNED : (tensor<?x1xi32>, tensor<?x1xi32>) -> tensor<?x1xi1>
  %472 = stablehlo.dynamic_broadcast_in_dim %471, %94, dims = [1, 2] : (tensor<?x1xi1>, tensor<3xi32>) -> tensor<2x?x1xi1>
  %473 = stablehlo.select %472, %115, %97 : tensor<2x?x1xi1>, tensor<2x?x1xf32>
  %474 = stablehlo.and %14, %117 : tensor<?x1xi32>
  %475 = stablehlo.compare NE, %474, %91, SIGNED : (tensor<?x1xi32>, tensor<?x1xi32>) -> tensor<?x1xi1>
  %476 = stablehlo.dynamic_broadcast_in_dim %475, %94, dims = [1, 2] : (tensor<?x1xi1>, tensor<3xi32>) -> tensor<2x?x1xi1>
  %477 = stablehlo.select %476, %121, %97 : tensor<2x?x1xi1>, tensor<2x?x1xf32>
  %478 = stablehlo.and %14, %123 : tensor<?x1xi32>
  %479 = stablehlo.compare NE, %478, %91, SIGNED : (tensor<?x1xi32>, tensor<?x1xi32>) -> tensor<?x1xi1>
  %480 = stablehlo.dynamic_broadcast_in_dim %479, %94, dims = [1, 2] : (tensor<?x1xi1>, tensor<3xi32>) -> tensor<2x?x1xi1>
  %481 = stablehlo.select %480, %127, %97 : tensor<2x?x1xi1>, tensor<2x?x1xf32>
  %482 = stablehlo.and %14, %129 : tensor<?x1xi32>
  %483 = stablehlo.compare NE, %482, %91, SIGNED : (tensor<?x1xi32>, tensor<?x1xi32>) -> tensor<?x1xi1>
  %484 = stablehlo.dynamic_broadcast_in_dim %483, %94, dims = [1, 2] : (tensor<?x1xi1>, tensor<3xi32>) -> tensor<2x?x1xi1>
  %485 = stablehlo.select %484, %133, %97 : tensor<2x?x1xi1>, tensor<2x?x1xf32>
  %486 = stablehlo.and %14, %135 : tensor<?x1xi32>
  %487 = stablehlo.compare NE, %486, %91, SIGNED : (tensor<?x1xi32>, tensor<?x1xi32>) -> tensor<?x1xi1>
  %488 = stablehlo.dynamic_broadcast_in_dim %487, %94, dims = [1, 2] : (tensor<?x1xi1>, tensor<3xi32>) -> tensor<2x?x1xi1>
  %489 = stablehlo.select %488, %139, %97 : tensor<2x?x1xi1>, tensor<2x?x1xf32>
  %490 = stablehlo.and %14, %141 : tensor<?x1xi32>
  %491 = stablehlo.compare NE, %490, %91, SIGNED : (tensor<?x1xi32>, tensor<?x1xi32>) -> tensor<?x1xi1>
  %492 = stablehlo.dynamic_broadcast_in_dim %491, %94, dims = [1, 2] : (tensor<?x1xi1>, tensor<3xi32>) -> tensor<2x?x1xi1>
  %493 = stablehlo.select %492, %145, %97 : tensor<2x?x1xi1>, tensor<2x?x1xf32>
  %494 = stablehlo.and %14, %13 : tensor<?x1xi32>
  %495 = stablehlo.compare NE, %494, %91, SIGNED : (tensor<?x1xi32>, tensor<?x1xi32>) -> tensor<?x1xi1>
  %496 = stablehlo.dynamic_broadcast_in_dim %495, %94, dims = [1, 2] : (tensor<?x1xi1>, tensor<3xi32>) -> tensor<2x?x1xi1>
  %497 = stablehlo.select %496, %150, %97 : tensor<2x?x1xi1>, tensor<2x?x1xf32>
  %498 = stablehlo.multiply %461, %465 : tensor<2x?x1xf32>
  %499 = stablehlo.multiply %498, %469 : tensor<2x?x1xf32>
  %500 = stablehlo.multiply %499, %473 : tensor<2x?x1xf32>
  %501 = stablehlo.multiply %500, %477 : tensor<2x?x1xf32>
  %502 = stablehlo.multiply %501, %481 : tensor<2x?x1xf32>
  %503 = stablehlo.multiply %502, %485 : tensor<2x?x1xf32>
  %504 = stablehlo.multiply %503, %489 : tensor<2x?x1xf32>
  %505 = stablehlo.multiply %504, %493 : tensor<2x?x1xf32>
  %506 = stablehlo.multiply %505, %497 : tensor<2x?x1xf32>
  %507 = stablehlo.dynamic_broadcast_in_dim %506, %161, dims = [1, 2, 3] : (tensor<2x?x1xf32>, tensor<4xi32>) -> tensor<1x2x?x1xf32>
  %508 = stablehlo.dynamic_broadcast_in_dim %507, %164, dims = [0, 1, 2, 3] : (tensor<1x2x?x1xf32>, tensor<4xi32>) -> tensor<?x2x?x4xf32>
  %509 = stablehlo.multiply %508, %457 : tensor<?x2x?x4xf32>
  %510 = stablehlo.dynamic_reshape %453, %455 : (tensor<?x2x?x512x4xf32>, tensor<4xi32>) -> tensor<?x2x?x4xf32>
  %511 = stablehlo.dynamic_pad %510, %cst_14, %168, %433, %168 : (tensor<?x2x?x4xf32>, tensor<f32>, tensor<4xi32>, tensor<4xi32>, tensor<4xi32>) -> tensor<?x2x?x4xf32>
  %512 = stablehlo.add %509, %511 : tensor<?x2x?x4xf32>
  return %512, %342#3 : tensor<?x2x?x4xf32>, tensor<?x2x8x4xf32>
}

}