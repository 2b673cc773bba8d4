/** The folder that holds the models, or `undefined` after saying that the suite is skipped. */
export function testData(): string | undefined {
  const folder = process.env.HEDDLE_TEST_DATA || undefined;
  if (!folder) console.log('\nSkipped: set HEDDLE_TEST_DATA to the folder that holds `models`.');
  return folder;
}
