import 'uplot/dist/uPlot.min.css';
import './styles/base.css';
import './styles/layout.css';
import './styles/parts.css';
import './styles/tables.css';
import './styles/charts.css';
import './styles/timeline.css';
import { render } from 'preact';
import { useSignIn } from './api.js';
import { Shell } from './shell.js';
import { followSystemTheme } from './theme.js';
import { SignIn } from './views/sign-in.js';

function Console() {
  const { isSignedIn, cause } = useSignIn();
  return isSignedIn ? <Shell /> : <SignIn cause={cause} />;
}

followSystemTheme();
render(<Console />, document.body);
