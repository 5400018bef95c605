/* Copy buttons, tables that keep up to date, and dialogs that keep typing. */
(function () {
  'use strict';

  var PAUSE = 5000;
  var FOCUSABLE = 'a, button, input, summary';

  function copy() {
    var icon = $(this).find('.fa');
    var selection = window.getSelection();
    selection.selectAllChildren($(this).prev('code')[0]);
    // navigator.clipboard is missing wherever Horizon is served without TLS.
    if (document.execCommand('copy')) {
      selection.removeAllRanges();
      icon.removeClass('fa-copy').addClass('fa-check');
      setTimeout(function () {
        icon.removeClass('fa-check').addClass('fa-copy');
      }, 1500);
    }
  }

  /*
   * Resolves to the answer's status, text and redirect; the status is 0 if
   * none came. With jQuery, Horizon would pop up an error at every attempt.
   */
  function ask(url, options) {
    var headers = {'X-Requested-With': 'XMLHttpRequest'};
    return fetch(url, $.extend({headers: headers}, options))
      .then(function (response) {
        if (response.status === 401) {
          logIn();
        }
        return response.text().then(function (text) {
          return {
            status: response.status,
            text: text,
            plain: /^text\/plain/.test(response.headers.get('Content-Type')),
            next: response.ok && response.headers.get('X-Horizon-Location')
          };
        });
      })
      .catch(function () { return {status: 0, text: ''}; });
  }

  // Horizon answers with its login page, which leads back to this one.
  function logIn() {
    location.reload();
  }

  function inUse(holder) {
    return holder.find('.open, .table-row-multi-select:checked').length ||
      holder[0].matches(':active') || $('.modal:visible').length;
  }

  function cellOf() {
    return $(this).closest('tr').attr('id') + $(this).closest('td').index();
  }

  /*
   * Returns a function that, after a redraw, unfolds what was unfolded and
   * puts the focus on the same control, or else on the filter.
   */
  function remember(holder) {
    var unfolded = holder.find('details[open]').map(cellOf).get();
    var focused = document.activeElement;
    var inside = $.contains(holder[0], focused);
    var cell = $(focused).closest('tbody td').map(cellOf)[0];
    var place = neighbours(holder, cell).index(focused);
    return function (drawn) {
      drawn.find('details').each(function () {
        this.open = this.open || unfolded.includes(cellOf.call(this));
      });
      if (inside && !focused.isConnected) {
        var controls = neighbours(drawn, cell);
        (controls[place] || controls[0] || drawn.find('[name=filter]')[0])
          .focus({preventScroll: true});
      }
    };
  }

  // The controls in one cell, or with no cell those around the rows.
  function neighbours(holder, cell) {
    return holder.find(FOCUSABLE).not('[type=hidden]').filter(function () {
      return $(this).closest('tbody td').map(cellOf)[0] === cell;
    });
  }

  // The markup is no guide to a change: each checkbox has a random id.
  function words(part) {
    var links = part.find('a').map(function () { return this.search; });
    return (part.text() + links.get().join()).replace(/\s+/g, '');
  }

  // The buttons and the footer, which depend on what rows there are.
  function frame(holder) {
    return holder.find('caption .btn, tfoot').map(function () {
      return this.id + this.getAttribute('help_text');
    }).get().join();
  }

  function redraw(holder, html) {
    var fresh = $('<div>').append($.parseHTML(html))
      .find('.channels-table:not([data-failed])');
    holder.find('.channels-unread').toggleClass('hidden', fresh.length > 0);
    if (!fresh.length || inUse(holder)) {
      return;
    }
    var restore = remember(holder);
    if (holder.is('[data-failed]') || frame(holder) !== frame(fresh)) {
      var typed = holder.find('[name=filter]').val();
      if (typed !== undefined) {
        fresh.find('[name=filter]').val(typed);
      }
      holder.replaceWith(fresh);
      horizon.tabs.initTabLoad(fresh.parent());
      restore(fresh);
      return;
    }
    ['tbody', 'thead tr:has(.table_count)', 'tfoot'].forEach(function (name) {
      if (words(holder.find(name)) !== words(fresh.find(name))) {
        holder.find(name).html(fresh.find(name).html());
      }
    });
    restore(holder);
  }

  /*
   * Horizon's own row updates make a request for each row, and stop once a
   * row has settled. This makes one for the table, while it is in sight.
   */
  function refresh() {
    var holder = $('.channels-table:visible')
      .filter('[data-live], [data-failed]').first();
    if (document.hidden || !holder.length || inUse(holder)) {
      setTimeout(refresh, PAUSE);
      return;
    }
    ask(holder.attr('data-url'))
      .then(function (answer) {
        redraw(holder, answer.status === 200 ? answer.text : '');
      })
      .finally(function () { setTimeout(refresh, PAUSE); });
  }

  /* Horizon would leave its spinner in a tab that it could not load. */
  function tabFailed(event, request, settings) {
    var tab = /tab=(channels__\w+|\w+__channels)$/.exec(settings.url);
    if (!tab) {
      return;
    }
    if (request.status === 401) {
      logIn();
      return;
    }
    var notice = $('<p class="channels-unread alert alert-warning">')
      .attr('role', 'status')
      .text(gettext('This list could not be read. It will be tried again.'));
    $('#' + tab[1]).empty().append(
      $('<div class="channels-table" data-failed>')
        .attr('data-url', '?' + tab[0]).append(notice)
    );
  }

  function showAgain(dialog, html) {
    if (dialog.is('.modal')) {
      dialog.removeClass('fade').modal('hide');
      horizon.modals.success(html);
    } else {
      var page = $($.parseHTML(html, true)).filter('.modal');
      dialog.replaceWith(page.attr('class', dialog.attr('class')));
      horizon.modals.initModal(page[0]);
    }
  }

  function showFailure(form, answer) {
    var text = answer.plain ? answer.text :
      gettext('The form could not be sent. Try again later.');
    $('<div class="channels-unsent alert alert-danger" role="alert">')
      .text(text).prependTo(form.find('.modal-body').first())[0]
      .scrollIntoView({block: 'nearest'});
  }

  /* Horizon's own handler closes a dialog whose request fails. */
  function submit(event) {
    var form = $(event.target);
    if (!form.is('[action*="/channels/"]:has(.modal-footer)')) {
      return;
    }
    event.preventDefault();
    event.stopPropagation();
    var body = new URLSearchParams(form.serialize());
    var buttons = form.find('.modal-footer :submit').prop('disabled', true);
    form.find('.channels-unsent').remove();
    ask(form.attr('action'), {method: 'POST', body: body})
      .then(function (answer) {
        if (answer.next) {
          location.href = answer.next;
        } else if (answer.status === 200) {
          showAgain(form.closest('.modal, .static_page'), answer.text);
        } else if (answer.status !== 401) {
          buttons.prop('disabled', false).trigger('focus');
          showFailure(form, answer);
        }
      });
  }

  /* Where a form lists channels, it speaks only of the one that is chosen. */
  function followChannel() {
    $('select[name=channel_id]').each(function () {
      var chosen = this.value;
      $(this.form).find('[data-for-channels]').each(function () {
        $(this.closest('.form-group') || this).toggleClass(
          'hidden', !this.dataset.forChannels.split(' ').includes(chosen)
        );
      });
    });
  }

  document.addEventListener('submit', submit, true);
  $(document).on('change', 'select[name=channel_id]', followChannel);
  horizon.modals.addModalInitFunction(followChannel);
  $(followChannel);
  $(document).on('click', '.channels-copy', copy);
  $(document).on('ajaxError', tabFailed);
  $(function () {
    $('.channels-shown').each(function () {
      this.scrollIntoView({block: 'nearest'});
    });
  });
  setTimeout(refresh, PAUSE);
})();
