// The types that the panels share.

/**
 * What a panel uses of the line to Python. See link.js.
 * @typedef {object} Link
 * @property {any} state
 * @property {(changes: object) => void} set
 * @property {(sections: string[], react: (state: any) => void) => void} watch
 * @property {(command: string, args?: object) => Promise<Reply>} run
 * @property {(command: string, args?: object) => Promise<Reply>} ask
 * @property {(file: File, command: string, args?: object) => Promise<Reply>} upload
 * @property {(command: string) => void} tell
 * @property {(cleanup: () => void) => void} onClose
 */

/** @typedef {{result?: any, error?: {message?: string}}} Reply */

/** @typedef {{x: number, y: number, width: number, height: number}} Rectangle */

export {};
