// The colours of heatmaps. Both ramps keep their order under colour blindness.

/** Viridis. */
const ONE_SIGN = [
  [68, 1, 84],
  [59, 82, 139],
  [33, 145, 140],
  [94, 201, 98],
  [253, 231, 37],
];
/** Blue to orange, through grey. */
const BOTH_SIGNS = [
  [5, 60, 130],
  [90, 160, 215],
  [240, 240, 238],
  [245, 160, 70],
  [150, 55, 0],
];

/**
 * How far a value is from `low` to `high`. All is halved, so that a mask's span of 2e308 does not overflow.
 * @param {number} value
 * @param {number} low
 * @param {number} high
 */
export const shareOf = (value, low, high) =>
  high > low ? (value / 2 - low / 2) / (high / 2 - low / 2) : 0.5;

/**
 * The scale for values in a range. If they have both signs, 0 is in its middle.
 * @param {number[]} range
 */
export function colourScale([least, most]) {
  const reach = Math.max(-least, most);
  const [ramp, low, high] = least < 0 && most > 0 ? [BOTH_SIGNS, -reach, reach] : [ONE_SIGN, least, most];
  /** @param {number} value */
  function colour(value) {
    const at = Math.min(Math.max(shareOf(value, low, high), 0), 1) * (ramp.length - 1);
    const [below, above] = [ramp[Math.floor(at)], ramp[Math.ceil(at)]];
    return `rgb(${below.map((channel, which) => Math.round(channel + (above[which] - channel) * (at % 1)))})`;
  }
  return { ramp, low, high, colour };
}
