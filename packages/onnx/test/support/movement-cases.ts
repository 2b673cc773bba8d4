import { Tensor } from '@heddle/onnx';
import { bool, f32, i32, i64, random } from './tensors.js';
import { float } from './writer.js';

const x = random([2, 3, 4]);
const image = random([2, 4, 7, 9]);
const volume = random([1, 2, 3, 4, 5]);
const big = i64([2n ** 60n + 1n, -5n, 0n, 2n ** 60n, 7n, -5n], [2, 3]);
const none = f32([]);
const grid = random([2, 3, 5, 2], { low: -2.5, high: 2.5 });
const rois = f32([0, 0, 8, 6, 1.3, 2.2, 5.9, 3.1, -4, -3, 20, 15, 3, 3, 3, 3], [4, 4]);
const boxes = random([2, 30, 4], { low: 0.2, high: 1 });
const scores = random([2, 3, 30]);
const repeats = f32([2, 1, 2, 1, 3, 0, 3, 0, 2, 1, 2, 1], [3, 2, 2]);
const uniqueTypes = (type) => [type, 'int64', 'int64', 'int64'];
const floats = (count) => new Array(count).fill('float32');

/** Every combination of the listed attribute values. */
const across = (choices) =>
  Object.entries(choices).reduce(
    (sets, [name, values]) => sets.flatMap((set) => values.map((value) => ({ ...set, [name]: value }))),
    [{}],
  );
const each = (op, opset, inputs, choices, types) => across(choices).map((set) => [op, opset, inputs, set, types]);

const toSizes = (...sizes) => [image, undefined, undefined, i64([2, 4, ...sizes])];
const byScales = (...scales) => [image, undefined, f32([1, 1, ...scales])];
const transformations = ['half_pixel', 'half_pixel_symmetric', 'pytorch_half_pixel', 'align_corners', 'asymmetric'];
const modes = ['nearest', 'linear', 'cubic'];

/** Each is [operator, opset, inputs, attributes, output types]. The one output has the first input's type by default. */
export const movementCases = [
  ...['nearest', 'linear'].flatMap((mode) => [
    ['Upsample', 7, [image], { mode, scales: [1, 1, 2, 1.5].map(float) }],
    ['Upsample', 9, [image, f32([1, 1, 3, 2])], { mode }],
    ['Resize', 10, [image, f32([1, 1, 0.6, 1.7])], { mode }],
  ]),
  ['Resize', 11, [image, none, none, i64([2, 4, 5, 13])], { coordinate_transformation_mode: 'tf_half_pixel_for_nn' }],
  ...each('Resize', 19, toSizes(12, 5), { mode: modes, coordinate_transformation_mode: transformations }),
  ...each('Resize', 19, toSizes(1, 20), {
    mode: modes,
    coordinate_transformation_mode: ['pytorch_half_pixel', 'align_corners'],
  }),
  ...each('Resize', 19, byScales(0.7, 2.3), {
    mode: modes,
    coordinate_transformation_mode: ['half_pixel', 'half_pixel_symmetric'],
  }),
  ...each('Resize', 13, toSizes(14, 6), {
    nearest_mode: ['round_prefer_floor', 'round_prefer_ceil', 'floor', 'ceil'],
    coordinate_transformation_mode: ['half_pixel', 'asymmetric'],
  }),
  ['Resize', 13, byScales(2, 0.5), { mode: 'cubic', exclude_outside: 1, cubic_coeff_a: float(-0.5) }],
  ...each('Resize', 18, toSizes(2, 4), { mode: ['linear', 'cubic'], antialias: [1], exclude_outside: [0, 1] }),
  ...each('Resize', 18, [image, undefined, undefined, i64([5, 11])], {
    axes: [[2, 3]],
    mode: ['linear'],
    keep_aspect_ratio_policy: ['not_larger', 'not_smaller'],
  }),
  ...each('Resize', 13, [image, f32([0, 0, -0.2, 0.3, 1, 1, 0.9, 1.3]), undefined, i64([2, 4, 5, 6])], {
    mode: modes,
    coordinate_transformation_mode: ['tf_crop_and_resize'],
    extrapolation_value: [float(9)],
  }),
  ['Resize', 13, [volume, undefined, f32([1, 1, 2, 0.5, 1.5])], { mode: 'linear' }],
  ['Resize', 13, [new Tensor('uint8', [0, 255, 7, 9], [1, 1, 2, 2]), undefined, f32([1, 1, 2, 3])]],

  ['Pad', 7, [x], { pads: [0, 1, 2, 1, 0, -1], value: float(1.5) }],
  ...each('Pad', 19, [x, i64([0, 2, 1, 1, 1, 2])], { mode: ['constant', 'reflect', 'edge', 'wrap'] }),
  ...each('Pad', 13, [image, i64([0, 0, -1, 2, 0, 0, 2, -3])], { mode: ['constant', 'reflect', 'edge'] }),
  ['Pad', 18, [big, i64([2, 1]), i64(2n ** 61n + 1n), i64([-1])]],
  ['Pad', 13, [f32([], [0, 2]), i64([1, 0, 1, 1]), f32(3)]],
  ['CenterCropPad', 18, [image, i64([4, 12])], { axes: [2, -1] }],

  ['GatherND', 11, [x, i64([1, -1, 0, 2], [2, 2])]],
  ['GatherND', 13, [x, i64([2, 0, -3, 1], [2, 2, 1])], { batch_dims: 1 }],
  ['GatherND', 13, [big, i64([1, 0])]],
  ['TopK', 9, [x], { k: 2, axis: 1 }, ['float32', 'int64']],
  ['TopK', 10, [x, i64([3])], {}, ['float32', 'int64']],
  ['TopK', 11, [x, i64([0])], {}, ['float32', 'int64']],
  ...each('TopK', 11, [big, i64([2])], { largest: [0, 1], axis: [0, 1] }, ['int64', 'int64']),
  ['OneHot', 9, [i64([0, 2, 7]), i64([3]), f32([-1, 4])], { axis: 0 }, ['float32']],
  ['OneHot', 11, [i64([-1, 2, -4, 2n ** 32n], [2, 2]), i64(3), i64([1, 2n ** 60n + 1n])], { axis: 1 }],
  ...[[], [i64(-1)], [i64(2)], [i64(2n ** 40n)]].flatMap((k) => each('Trilu', 14, [x, ...k], { upper: [0, 1] })),
  ['Tile', 7, [x, i64([2, 1, 3])]],
  ['Tile', 13, [big, i64([0, 2])]],
  ['Split', 7, [x], { axis: 2, split: [1, 3] }, floats(2)],
  ['Split', 11, [x], { axis: -2 }, floats(3)],
  ['Split', 13, [x, i64([0, 2])], {}, floats(2)],
  ['Split', 18, [image], { axis: 2, num_outputs: 3 }, floats(3)],
  ...each('DepthToSpace', 13, [random([2, 8, 3, 2])], { blocksize: [2], mode: ['DCR', 'CRD'] }),
  ['SpaceToDepth', 7, [random([2, 2, 6, 3])], { blocksize: 3 }],
  [
    'Col2Im',
    18,
    [random([2, 12, 12]), i64([5, 6]), i64([2, 3])],
    { strides: [2, 1], dilations: [1, 2], pads: [1, 1, 0, 1] },
  ],
  ['Col2Im', 18, [random([1, 8, 12]), i64([3, 3, 4]), i64([2, 2, 2])]],

  ...each('LpPool', 18, [image], { kernel_shape: [[2, 3]], strides: [[2, 4]], p: [1, 2, 3], ceil_mode: [0, 1] }),
  ['LpPool', 18, [x], { kernel_shape: [2], dilations: [2], pads: [1, 1] }],
  ['GlobalLpPool', 7, [image], { p: 3 }],
  ['MaxUnpool', 9, [random([1, 2, 1, 2]), i64([5, 2, 8, 15], [1, 2, 1, 2])], { kernel_shape: [2, 2], strides: [2, 2] }],

  ...each('GridSample', 20, [image, grid], {
    mode: modes,
    padding_mode: ['zeros', 'border', 'reflection'],
    align_corners: [0, 1],
  }),
  ['GridSample', 16, [image, grid], { mode: 'bicubic' }],
  ['GridSample', 20, [volume, random([1, 2, 2, 3, 3])], { padding_mode: 'reflection' }],
  ...each('AffineGrid', 20, [random([2, 2, 3]), i64([2, 1, 3, 4])], { align_corners: [0, 1] }),
  ['AffineGrid', 20, [random([2, 3, 4]), i64([2, 1, 2, 3, 4])]],
  [
    'DeformConv',
    19,
    [image, random([6, 2, 2, 3]), random([2, 24, 4, 7]), random([6]), random([2, 12, 4, 7])],
    { group: 2, offset_group: 2, strides: [2, 1], dilations: [1, 2], pads: [1, 1, 0, 1] },
  ],

  ['Scatter', 9, [x, i64([2, 0], [1, 1, 2]), random([1, 1, 2])], { axis: 1 }],
  ...['none', 'add', 'mul', 'max', 'min'].flatMap((reduction) => [
    ['ScatterElements', 18, [x, i32([3, -1, 0, 1], [2, 1, 2]), random([2, 1, 2])], { axis: -1, reduction }],
    ['ScatterElements', 18, [big, i64([1, 0], [1, 2]), i64([3, -2], [1, 2])], { reduction }],
    ['ScatterND', 18, [x, i64([1, -1, 0, 0], [2, 2]), random([2, 4])], { reduction }],
  ]),
  ...each('TensorScatter', 24, [image, random([2, 4, 3, 9]), i64([4, 1])], { mode: ['linear', 'circular'] }),
  ['ReverseSequence', 10, [x, i64([2, 1, 2])]],
  ['ReverseSequence', 10, [x, i64([3, 2])], { batch_axis: 0, time_axis: 1 }],

  ['NonZero', 9, [f32([0, NaN, -0, 2, 0, 1], [1, 2, 3])], {}, ['int64']],
  ['NonZero', 13, [bool([false, false])], {}, ['int64']],
  ['Compress', 9, [big, bool([true, false, false, true])]],
  ['Compress', 11, [x, bool([false, true])], { axis: -2 }],
  ...each('Unique', 11, [repeats], { sorted: [0, 1], axis: [0, -1] }, uniqueTypes('float32')),
  ...each('Unique', 11, [big], { sorted: [0, 1] }, uniqueTypes('int64')),

  ...each('NonMaxSuppression', 11, [boxes, scores, i64([8]), f32([0.2]), f32([-0.5])], { center_point_box: [0, 1] }, [
    'int64',
  ]),
  ['NonMaxSuppression', 10, [boxes, scores, i64([2n ** 63n - 1n])], {}, ['int64']],
  ['NonMaxSuppression', 10, [boxes, scores], {}, ['int64']],
  ['RoiAlign', 10, [image, rois, i64([0, 1, 1, 0])], { output_height: 2, spatial_scale: float(0.5) }],
  ...each('RoiAlign', 16, [image, rois, i64([0, 1, 1, 0])], {
    mode: ['avg', 'max'],
    sampling_ratio: [0, 2],
    output_height: [2],
    output_width: [3],
  }),
  [
    'MaxRoiPool',
    7,
    [image, f32([1, 0, 0, 15, 11, 0, 3, 5, 30, 9], [2, 5])],
    { pooled_shape: [2, 3], spatial_scale: float(0.5) },
  ],
];
