/** Writes the strength of the gradient for the rows from `begin` up to `end`. Past the border, the border repeats. */
export function sobel(begin, end, pixels, edges, width) {
  const lastRow = pixels.length - width;
  for (let row = begin * width; row < end * width; row += width) {
    const above = Math.max(row - width, 0);
    const below = Math.min(row + width, lastRow);
    const column = (x) => pixels[above + x] + 2 * pixels[row + x] + pixels[below + x];
    const fall = (x) => pixels[below + x] - pixels[above + x];
    for (let x = 0; x < width; x++) {
      const left = Math.max(x - 1, 0);
      const right = Math.min(x + 1, width - 1);
      const across = column(right) - column(left);
      const down = fall(left) + 2 * fall(x) + fall(right);
      edges[row + x] = Math.min(Math.sqrt(across * across + down * down) / 4, 255);
    }
  }
}
