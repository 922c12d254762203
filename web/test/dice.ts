/** A Lehmer generator, warmed up so that neighbouring seeds differ. */
export function createDice(seed) {
  let state = seed
  function below(bound) {
    state = (state * 48_271) % 2_147_483_647
    return Math.floor((state / 2_147_483_647) * bound)
  }
  for (let i = 0; i < 4; i++) below(1)
  return { below, pick: (choices) => choices[below(choices.length)] }
}
