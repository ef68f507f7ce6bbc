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

/** Undoes `visible`, and leaves any escape that it would not have made. */
export function fromVisible(shown: string): string {
  return shown.replace(/\\ud[89ab][\da-f]{2}\\ud[c-f][\da-f]{2}|\\u[\da-f]{4}/g, (spelt) => {
    const character = JSON.parse(`"${spelt}"`) as string;
    return visible(character) === spelt ? character : spelt;
  });
}

/** What a pasted name may have been before it was shown. A terminal or a browser may compose an accent, or take it apart. */
export function readingsOf(shown: string): string[] {
  const forms = [shown, fromVisible(shown)];
  return [...new Set([...forms, ...forms.flatMap((text) => [text.normalize('NFC'), text.normalize('NFD')])])];
}

/** A name as the ledger escapes it, but for its slashes, which may or may not part its segments. */
export const escapedButSlashes = (name: string): string => name.replaceAll('%', '%25').replaceAll('\0', '%00');
