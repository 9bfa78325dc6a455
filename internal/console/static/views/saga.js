import { h } from '../dom.js';

export const saga = () => ({ element: h('div'), update() {} });
