/**
 * Spells out, as JSON does, the characters that cannot be seen or that move others about: controls, direction
 * overrides, zero-width characters and tags. An agent's text can then hide nothing from the operator who reads it.
 */
export function visible(text: string): string {
  return text.replace(/[\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}]/gu, (character) => {
    const units = character.split('').map((unit) => unit.charCodeAt(0).toString(16).padStart(4, '0'));
    return `\\u${units.join('\\u')}`;
  });
}

/** Undoes `visible`, for a name that is pasted as it was shown. */
export function fromVisible(shown: string): string {
  return shown.replace(/\\u([0-9a-f]{4})/g, (_, unit: string) => String.fromCharCode(Number.parseInt(unit, 16)));
}
