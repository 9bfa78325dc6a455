import { h } from '../dom.js';

export const sagas = () => ({ element: h('div'), update() {} });
