// Words and numbers as people read them.

export const number = (n) => n.toLocaleString('en');

export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? '' : 's'}`;

export const rate = (perSecond) => number(perSecond < 10 ? Math.round(perSecond * 10) / 10 : Math.round(perSecond));

export function duration(milliseconds) {
  const seconds = Math.max(0, Math.round(milliseconds / 1000));
  if (seconds < 120) return `${seconds} s`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)} min`;
  return seconds < 172_800 ? `${Math.floor(seconds / 3600)} h` : `${Math.floor(seconds / 86_400)} days`;
}

export const moment = (time) => (time ? new Date(time).toLocaleString(undefined, { dateStyle: 'medium', timeStyle: 'medium' }) : '');

/** Lists the first few names, and counts the rest. */
export function some(names, limit = 3) {
  const rest = names.length - limit;
  return names.slice(0, limit).join(', ') + (rest > 0 ? ` and ${number(rest)} more` : '');
}

/** Spells out the characters that would be invisible, or would reorder the text around them. */
export const visible = (text) => text.replace(/(?![\n\t])[\p{Cc}\p{Bidi_Control}\u200b\ufeff]/gu,
  (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`);
